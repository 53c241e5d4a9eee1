# kiln::mpi: data-parallel training in several processes.
set(MPI_CXX_SKIP_MPICXX ON)  # Kiln calls MPI's C functions.
find_package(MPI 3.0 REQUIRED COMPONENTS CXX)

add_library(kiln_mpi STATIC)
kiln_add_folders(kiln_mpi .)
kiln_configure_library(kiln_mpi)
kiln_compile_by_folder(kiln_mpi)
kiln_list_ops(kiln_mpi mpi)
# GCC needs this to vectorize the loops that scale a bucket.
target_compile_options(kiln_mpi PRIVATE -ftree-vectorize)
target_link_libraries(kiln_mpi PUBLIC kiln PRIVATE kiln_internal MPI::MPI_CXX Threads::Threads)
