rillet_add_folders()
