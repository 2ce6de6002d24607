# find_package(GASNet) defines GASNet::<conduit>-<mode> for each conduit and thread mode of this install, and
# GASNet::GASNet for the default pair. Written by configure.
get_filename_component(GASNet_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(GASNet_CONDUITS @CONDUITS@)
set(GASNet_THREAD_MODES @MODES@)

foreach(_gasnet_conduit IN LISTS GASNet_CONDUITS)
  set(GASNet_${_gasnet_conduit}_FOUND TRUE)
  set(GASNet_${_gasnet_conduit}_LAUNCHER "${GASNet_PREFIX}/bin/gasnetrun_${_gasnet_conduit}")
  foreach(_gasnet_mode IN LISTS GASNet_THREAD_MODES)
    set(_gasnet_target GASNet::${_gasnet_conduit}-${_gasnet_mode})
    if(NOT TARGET ${_gasnet_target})
      string(TOUPPER "GASNET_${_gasnet_mode}" _gasnet_define)
      add_library(${_gasnet_target} INTERFACE IMPORTED)
      target_compile_definitions(${_gasnet_target} INTERFACE _GNU_SOURCE=1 ${_gasnet_define})
      target_include_directories(${_gasnet_target}
        INTERFACE "${GASNet_PREFIX}/include" "${GASNet_PREFIX}/include/${_gasnet_conduit}-conduit")
      target_link_libraries(${_gasnet_target} INTERFACE "${GASNet_PREFIX}/lib/@LIBRARY@" @SYSTEM_LIBRARIES@)
      target_link_options(${_gasnet_target} INTERFACE LINKER:--enable-new-dtags)
    endif()
  endforeach()
endforeach()

if(NOT TARGET GASNet::GASNet)
  add_library(GASNet::GASNet INTERFACE IMPORTED)
  target_link_libraries(GASNet::GASNet INTERFACE GASNet::@CONDUIT@-@MODE@)
endif()

foreach(_gasnet_conduit IN LISTS GASNet_FIND_COMPONENTS)
  if(GASNet_FIND_REQUIRED_${_gasnet_conduit} AND NOT GASNet_${_gasnet_conduit}_FOUND)
    set(GASNet_FOUND FALSE)
    set(GASNet_NOT_FOUND_MESSAGE "This install lacks the ${_gasnet_conduit} conduit; it has: @CONDUITS@")
  endif()
endforeach()
