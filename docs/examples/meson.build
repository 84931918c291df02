examples = {}
foreach name : ['quickstart', 'passes']
  examples += {name: executable(name, name + '.cpp', dependencies: tenon_dep)}
endforeach
