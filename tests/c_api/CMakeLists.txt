rillet_test(c_api tensorflow)
