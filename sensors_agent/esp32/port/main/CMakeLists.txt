file(GLOB sources "${CMAKE_CURRENT_LIST_DIR}/*.cc" "${CMAKE_CURRENT_LIST_DIR}/../../core/*.cc")

# The core's folder is not on the include path, since FreeRTOS has a queue.h too.
idf_component_register(SRCS ${sources} PRIV_INCLUDE_DIRS "../..")

target_compile_options(${COMPONENT_LIB} PRIVATE -O2 -std=gnu++17)
# For inference.cc, which learns from TFLite Micro's log why a model did not load.
target_link_libraries(${COMPONENT_LIB} INTERFACE "-Wl,--wrap=DebugLog")
