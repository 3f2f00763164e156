find_package(protobuf CONFIG REQUIRED)
find_package(Crc32c CONFIG REQUIRED)
find_package(Snappy CONFIG REQUIRED)

rillet_layer(formats rillet_graph protobuf::libprotobuf Crc32c::crc32c Snappy::snappy)
