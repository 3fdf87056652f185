#!/bin/bash
# Writes openfoam.tar.gz: one small case, in each form that OpenFOAM (v1912) saves.
# Its mesh has hexahedra, prisms and, around the refined cells, polyhedra.
set -e
here=$(cd "$(dirname "$0")" && pwd)
cd "$(mktemp -d)"
mkdir -p ascii/{0,constant,system} && cd ascii

write() { # path, class, contents
    echo "FoamFile { version 2.0; format ascii; class $2; object ${1##*/}; }
$3" >"$1"
}
write system/blockMeshDict dictionary '
vertices ((0 0 0) (1 0 0) (1 1 0) (0 1 0) (0 0 1) (1 0 1) (1 1 1) (0 1 1) (1.5 0.5 0) (1.5 0.5 1));
blocks (hex (0 1 2 3 4 5 6 7) core (3 3 2) simpleGrading (1 1 1)
        hex (1 8 8 2 5 9 9 6) (2 3 2) simpleGrading (1 1 1));
boundary (
    lid { type wall; faces ((3 7 6 2)); }
    front { type cyclic; neighbourPatch back; faces ((0 3 2 1) (1 2 8 8)); }
    back { type cyclic; neighbourPatch front; faces ((4 5 6 7) (5 9 9 6)); }
    walls { type wall; faces ((0 4 7 3) (0 1 5 4) (1 8 9 5) (2 6 9 8)); });'
write system/controlDict dictionary '
startFrom startTime; startTime 0; stopAt endTime; endTime 0.02; deltaT 0.01;
writeControl timeStep; writeInterval 1; writeFormat ascii; writePrecision 17; writeCompression off;'
write system/fvSchemes dictionary '
ddtSchemes { default Euler; } gradSchemes { default Gauss linear; }
divSchemes { default Gauss linear; } laplacianSchemes { default Gauss linear corrected; }
interpolationSchemes { default linear; } snGradSchemes { default corrected; }'
write system/fvSolution dictionary '
solvers { "p.*" { solver PCG; preconditioner DIC; tolerance 1e-9; relTol 0; }
          U { solver PBiCGStab; preconditioner DILU; tolerance 1e-9; relTol 0; } }
PISO { nCorrectors 2; pRefCell 0; pRefValue 0; }'
write system/decomposeParDict dictionary 'numberOfSubdomains 4; method simple; coeffs { n (2 1 2); }'
write system/topoSetDict dictionary '
actions ({ name fine; type cellSet; action new; source boxToCell; box (0.4 0.4 0) (0.6 0.6 1); });'
write system/refineMeshDict dictionary '
set fine; coordinateSystem global; globalCoeffs { tan1 (1 0 0); tan2 (0 1 0); }
directions (tan1 tan2); useHexTopology yes; geometricCut no; writeMesh no;'
write constant/transportProperties dictionary 'nu 0.01;'
blockMesh && topoSet && refineMesh -overwrite -dict system/refineMeshDict
rm -rf constant/polyMesh/{sets,cellMap} 0/*
echo 'speed (1 0 0.25);' >system/inflow
write 0/U volVectorField '
#include "../system/inflow"
dimensions [0 1 -1 0 0 0 0]; internalField uniform (0 0 0);
boundaryField { lid { type fixedValue; value uniform $speed; } wall { type noSlip; }
                "(front|back)" { type cyclic; } }'
write 0/p volScalarField '
dimensions [0 2 -2 0 0 0 0]; internalField uniform 0;
boundaryField { ".*" { type zeroGradient; } cyclic { type cyclic; } }'
icoFoam && postProcess -func writeCellVolumes -latestTime && postProcess -func writeCellCentres -latestTime
rm -f */C[xyz]

copy() { # from, to, setting, value
    cp -r "../$1" "../$2" && cd "../$2"
    [ -z "$3" ] || { foamDictionary system/controlDict -entry "$3" -set "$4" && foamFormatConvert; }
}
copy ascii binary writeFormat binary
copy ascii compressed writeCompression on
copy ascii decomposed && decomposePar -time 0: && rm -r 0* constant/polyMesh
copy binary collated && decomposePar -time 0: -fileHandler collated && rm -r 0* constant/polyMesh
LC_ALL=C sed -i "/location/s|$PWD/||" $(find processors4 -type f)
cd .. && tar czf "$here/openfoam.tar.gz" --owner 0 --group 0 --sort name ./*
