# Ops register themselves, so nothing refers to their objects by name.
rillet_layer(session rillet_gpu rillet_device rillet_formats rillet_compiler
             "$<LINK_LIBRARY:WHOLE_ARCHIVE,rillet_ops,rillet_exec>")
