# examples/CMakeLists.txt tests each example's default run.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME example_arguments COMMAND Python3::Interpreter
         ${CMAKE_CURRENT_SOURCE_DIR}/arguments_test.py $<TARGET_FILE_DIR:segment_a_folder>)
