# Script: writes OUTPUT, a list of `{"name", "text"},` initialisers, from the FILES under ROOT.
set(table "")
foreach(name IN LISTS FILES)
  file(READ "${ROOT}/${name}" bytes HEX)
  string(REGEX REPLACE "(................................................................)" "\\1\"\n\"" bytes "${bytes}")
  string(REGEX REPLACE "([0-9a-f][0-9a-f])" "\\\\x\\1" bytes "${bytes}")
  string(APPEND table "{\"${name}\",\n\"${bytes}\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "${table}")
