# A program of its own, because it replaces operator new.
rillet_test(exec rillet_test_graphs)
