#!/bin/bash
# Writes tensors.tar.gz: an OpenFOAM (v1912) case with a symmetric and a full tensor, in the cells
# and on a wall, and in VTK/ what foamToVTK makes of it. No two components have the same value.
set -e
here=$(cd "$(dirname "$0")" && pwd)
cd "$(mktemp -d)"
mkdir -p case/{0,constant,system} && cd case

write() { # path, class, contents
    echo "FoamFile { version 2.0; format ascii; class $2; object ${1##*/}; }
$3" >"$1"
}
write system/blockMeshDict dictionary '
vertices ((0 0 0) (2 0 0) (2 1 0) (0 1 0) (0 0 1) (2 0 1) (2 1 1) (0 1 1));
blocks (hex (0 1 2 3 4 5 6 7) (2 1 1) simpleGrading (1 1 1));
defaultPatch { name sides; type patch; }
boundary (floor { type wall; faces ((0 1 5 4)); });'
write system/controlDict dictionary 'deltaT 1; writeControl timeStep; writeInterval 1;'
write system/fvSchemes dictionary '
ddtSchemes {} gradSchemes {} divSchemes {} laplacianSchemes {} interpolationSchemes {} snGradSchemes {}'
write system/fvSolution dictionary ''
blockMesh

field() { # name, type, components, dimensions
    rows() { echo "nonuniform List<$2> 2 (($(seq -s ' ' "$1"1 "$1$3")) ($(seq -s ' ' "$1"11 "$1"1"$3")))"; }
    write "0/$1" "vol${2^}Field" "dimensions [$4]; internalField $(rows 1 "$2" "$3");
boundaryField { floor { type fixedValue; value $(rows 2 "$2" "$3"); } sides { type zeroGradient; } }"
}
field U vector 3 '0 1 -1 0 0 0 0'
field UPrime2Mean symmTensor 6 '0 2 -2 0 0 0 0'
field gradU tensor 9 '0 0 -1 0 0 0 0'
foamToVTK -ascii -no-point-data
cd .. && tar czf "$here/tensors.tar.gz" --owner 0 --group 0 --sort name case
