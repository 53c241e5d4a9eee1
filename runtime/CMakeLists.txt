kiln_add_folders(kiln base tensor op graph exec plan plan/passes session)
