kiln_add_folders(kiln . common kernels patterns autodiff train)
# One folder a family of ops.
kiln_add_folders(kiln array control custom image math nn random state)
add_subdirectory(kernels/loops)

kiln_list_ops(kiln core)
