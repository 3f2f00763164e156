# Runs at the end of an installation. Copies the shared libraries that the `built` files need to
# lib/rillet, and points the installed files at them.
#
# The copies get names of their own. Under its usual name, a library that the host program has
# loaded already, such as an older libstdc++, would be used in place of ours.
cmake_policy(VERSION 3.29...4.4)
if(NOT patchelf OR NOT python)
  message(FATAL_ERROR "Installing needs patchelf and python3 to be found when configuring.")
endif()

cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
set(prefix "$ENV{DESTDIR}${prefix}")
set(bundle "${prefix}/lib/rillet")

file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${built} RESOLVED_DEPENDENCIES_VAR needed
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread|resolv|util)\\.so"
     POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/")

set(renames)
foreach(library IN LISTS needed)
  cmake_path(GET library FILENAME name)
  list(APPEND renames --replace-needed ${name} rillet-${name})
endforeach()

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# One call for each kind of change: patchelf can damage a file when it makes several at once.
function(relink file run_path)
  run("${patchelf}" --force-rpath --set-rpath "${run_path}" "${file}")
  run("${patchelf}" ${renames} "${file}")
endfunction()

message(STATUS "Bundling: ${bundle}")
file(MAKE_DIRECTORY "${bundle}")
set(copies)
foreach(library IN LISTS needed)
  cmake_path(GET library FILENAME name)
  set(copy "${bundle}/rillet-${name}")
  file(REMOVE "${copy}")
  run("${strip}" --strip-unneeded -o "${copy}" "${library}")
  run("${patchelf}" --set-soname rillet-${name} "${copy}")
  relink("${copy}" "$ORIGIN")
  list(APPEND copies "${copy}")
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/lib/rillet/rillet-${name}")
endforeach()
run("${python}" "${CMAKE_CURRENT_LIST_DIR}/weaken_unique.py" ${copies})

foreach(file IN LISTS built)
  cmake_path(GET file FILENAME name)
  if(name MATCHES "\\.so")
    relink("${prefix}/lib/${name}" "$ORIGIN/rillet")
  else()
    relink("${prefix}/bin/${name}" "$ORIGIN/../lib/rillet")
  endif()
endforeach()
