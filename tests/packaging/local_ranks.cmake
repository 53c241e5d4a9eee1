# KILN_LOCAL_RANKS, then a count and a program, is the command that starts ranks on this machine
# alone. They talk over shared memory, and to mpirun over loopback. It works as root, and with more
# ranks than cores.
find_program(KILN_MPIRUN NAMES mpirun.openmpi mpirun REQUIRED)
set(KILN_LOCAL_RANKS ${KILN_MPIRUN} --allow-run-as-root --oversubscribe --bind-to none
  --mca plm isolated --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo
  --mca btl_vader_single_copy_mechanism none --mca mpi_yield_when_idle 1 -n)
