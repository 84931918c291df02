examples = {}
foreach name : ['quickstart']
  examples += {name: executable(name, name + '.cpp', dependencies: tenon_dep)}
endforeach
