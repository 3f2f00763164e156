rillet_test(cpu rillet_cpu)
