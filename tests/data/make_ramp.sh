#!/usr/bin/env bash
# Makes ramp.tar.gz with OpenFOAM: steady flow through a channel whose floor is a ramp, at four
# inlet speeds. case_04 stops before it has converged. OpenFOAM writes the force on the ramp, and
# in `measured`, a copy of case_01, its own cell centres and volumes.
set -euo pipefail
export WM_PROJECT_DIR=${WM_PROJECT_DIR:-/usr/share/openfoam}
archive=$(realpath "$(dirname "$0")")/ramp.tar.gz
cd "$(mktemp -d)"
mkdir -p base/{0,constant,system} runs
cd base

# Usage: foam_file PATH CLASS < entries
foam_file() {
    { echo "FoamFile { version 2.0; format ascii; class $2; object $(basename "$1"); }"; cat; } > "$1"
}
foam_file system/blockMeshDict dictionary <<'END'
vertices ((0 0 0) (4 0.4 0) (4 1 0) (0 1 0) (0 0 0.1) (4 0.4 0.1) (4 1 0.1) (0 1 0.1));
blocks (hex (0 1 2 3 4 5 6 7) (16 8 1) simpleGrading (1 1 1));
boundary
(
    inlet { type patch; faces ((0 4 7 3)); }
    outlet { type patch; faces ((1 2 6 5)); }
    ramp { type wall; faces ((0 1 5 4)); }
    top { type wall; faces ((3 7 6 2)); }
    sides { type empty; faces ((0 3 2 1) (4 5 6 7)); }
);
END
foam_file system/controlDict dictionary <<'END'
application simpleFoam;
startFrom startTime;
startTime 0;
stopAt endTime;
endTime 500;
deltaT 1;
writeControl timeStep;
writeInterval 500;
writePrecision 10;
functions
{
    load
    {
        type forces; libs ("libforces.so"); log false; writeControl writeTime;
        patches (ramp); rho rhoInf; rhoInf 1; CofR (0 0 0);
    }
}
END
foam_file system/fvSchemes dictionary <<'END'
ddtSchemes { default steadyState; }
gradSchemes { default Gauss linear; }
divSchemes { default Gauss linear; div(phi,U) bounded Gauss upwind; }
laplacianSchemes { default Gauss linear corrected; }
interpolationSchemes { default linear; }
snGradSchemes { default corrected; }
END
foam_file system/fvSolution dictionary <<'END'
solvers
{
    p { solver PCG; preconditioner DIC; tolerance 1e-9; relTol 0.01; }
    U { solver smoothSolver; smoother symGaussSeidel; tolerance 1e-9; relTol 0.1; }
}
SIMPLE { residualControl { p 1e-5; U 1e-5; } }
relaxationFactors { fields { p 0.3; } equations { U 0.7; } }
END
foam_file constant/transportProperties dictionary <<< 'transportModel Newtonian; nu 0.05;'
foam_file constant/turbulenceProperties dictionary <<< 'simulationType laminar;'
foam_file 0/U volVectorField <<'END'
#include "../system/caseSettings"
dimensions [0 1 -1 0 0 0 0];
internalField uniform (0 0 0);
boundaryField
{
    inlet { type fixedValue; value uniform ($Uinf 0 0); }
    outlet { type zeroGradient; }
    "(ramp|top)" { type noSlip; }
    sides { type empty; }
}
END
foam_file 0/p volScalarField <<'END'
dimensions [0 2 -2 0 0 0 0];
internalField uniform 0;
boundaryField
{
    outlet { type fixedValue; value uniform 0; }
    "(inlet|ramp|top)" { type zeroGradient; }
    sides { type empty; }
}
END
blockMesh > /dev/null

cd ../runs
for number in 1 2 3 4; do
    cp -r ../base case_0$number
    echo "Uinf 1.$number;" > case_0$number/system/caseSettings
done
sed -i 's/ 500;/ 10;/' case_04/system/controlDict
for case in case_*; do
    # Without the banner's lines on the machine.
    (cd $case && simpleFoam | grep -Ev '^(Host|Case|PID) ' > log.simpleFoam)
done
cd ..
cp -r runs/case_01 measured
for function in CellCentres CellVolumes; do
    (cd measured && sed -i '/^functions/,$d' system/controlDict &&
        echo "functions { it { type write$function; libs (\"libfieldFunctionObjects.so\"); } }" >> system/controlDict &&
        simpleFoam -postProcess -latestTime > /dev/null)
done
rm -r measured/{log.*,postProcessing}
tar --sort=name --owner=0 --group=0 --mtime=@0 -czf "$archive" runs measured
