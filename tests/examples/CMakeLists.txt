# examples/CMakeLists.txt tests what each example prints in its default run.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
foreach(name IN ITEMS arguments memory)
  add_test(NAME example_${name} COMMAND Python3::Interpreter
           ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py $<TARGET_FILE_DIR:segment_a_folder>)
endforeach()
add_test(NAME example_twins COMMAND Python3::Interpreter -B
         ${CMAKE_CURRENT_SOURCE_DIR}/twins_test.py $<TARGET_FILE:kiln_c>)
