# Runs at the end of an installation. Copies the shared libraries that the `built` files need to
# lib/rillet, and points the installed files at them.
#
# The copies get names of their own. Under its usual name, a library that the host program has
# loaded already, such as an older libstdc++, would be used in place of ours.
cmake_policy(VERSION 3.29)
if(NOT patchelf)
  message(FATAL_ERROR "Installing needs patchelf, which was not found when configuring.")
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

# One call for each change: patchelf can damage a file when it makes several at once.
function(relink file run_path)
  execute_process(COMMAND "${patchelf}" --force-rpath --set-rpath "${run_path}" "${file}"
                  COMMAND_ERROR_IS_FATAL ANY)
  if(renames)
    execute_process(COMMAND "${patchelf}" ${renames} "${file}" COMMAND_ERROR_IS_FATAL ANY)
  endif()
endfunction()

message(STATUS "Bundling: ${bundle}")
file(MAKE_DIRECTORY "${bundle}")
foreach(library IN LISTS needed)
  cmake_path(GET library FILENAME name)
  set(copy "${bundle}/rillet-${name}")
  file(REMOVE "${copy}")
  file(COPY_FILE "${library}" "${copy}")
  execute_process(COMMAND "${patchelf}" --set-soname rillet-${name} "${copy}"
                  COMMAND_ERROR_IS_FATAL ANY)
  relink("${copy}" "$ORIGIN")
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/lib/rillet/rillet-${name}")
endforeach()

foreach(file IN LISTS built)
  cmake_path(GET file FILENAME name)
  if(name MATCHES "\\.so")
    relink("${prefix}/lib/${name}" "$ORIGIN/rillet")
  else()
    relink("${prefix}/bin/${name}" "$ORIGIN/../lib/rillet")
  endif()
endforeach()
