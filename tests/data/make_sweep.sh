#!/usr/bin/env bash
# Makes sweep.tar.gz with OpenFOAM: steady flow between two plates, as a sweep that went partly wrong.
#
#   base     never run                  run_4  stopped at its endTime, unconverged
#   run_1    converged                  run_5  crashed on a misspelt solver
#   run_2    solved twice               run_6  converged
#   run_3    stopped, and restarted     timed  transient, to its endTime
set -euo pipefail
export WM_PROJECT_DIR=${WM_PROJECT_DIR:-/usr/share/openfoam}
archive=$(realpath "$(dirname "$0")")/sweep.tar.gz
cd "$(mktemp -d)"
mkdir -p sweep/base/{0,constant,system}
cd sweep/base

# Usage: foam_file PATH CLASS < entries
foam_file() {
    { echo "FoamFile { version 2.0; format ascii; class $2; object $(basename "$1"); }"; cat; } > "$1"
}
foam_file system/blockMeshDict dictionary <<'END'
vertices ((0 0 0) (3 0 0) (3 1 0) (0 1 0) (0 0 1) (3 0 1) (3 1 1) (0 1 1));
blocks (hex (0 1 2 3 4 5 6 7) (6 4 1) simpleGrading (1 1 1));
defaultPatch { name span; type empty; }
boundary
(
    inlet { type patch; faces ((0 4 7 3)); }
    outlet { type patch; faces ((1 2 6 5)); }
    plates { type wall; faces ((0 1 5 4) (3 7 6 2)); }
);
END
foam_file system/controlDict dictionary <<'END'
application simpleFoam;
startFrom latestTime;
stopAt endTime;
endTime 300;
deltaT 1;
writeControl timeStep;
writeInterval 5;
purgeWrite 1;
functions
{
    drag
    {
        type forceCoeffs; libs ("libforces.so"); log false; patches (plates);
        rho rhoInf; rhoInf 1; magUInf 1; lRef 3; Aref 3;
        dragDir (1 0 0); liftDir (0 1 0); pitchAxis (0 0 1); CofR (0 0 0);
    }
    sensors { type probes; libs ("libsampling.so"); fields (p U); probeLocations ((1.2 0.4 0.5) (2.2 0.4 0.5)); }
    residuals { type solverInfo; libs ("libutilityFunctionObjects.so"); fields (p U); }
}
END
foam_file system/fvSchemes dictionary <<'END'
ddtSchemes { default steadyState; }
gradSchemes { default Gauss linear; }
divSchemes { default Gauss linear; div(phi,U) Gauss upwind; }
laplacianSchemes { default Gauss linear orthogonal; }
interpolationSchemes { default linear; }
snGradSchemes { default orthogonal; }
END
foam_file system/fvSolution dictionary <<'END'
solvers
{
    "p.*" { solver PCG; preconditioner DIC; tolerance 1e-10; }
    "U.*" { solver PBiCGStab; preconditioner DILU; tolerance 1e-10; }
}
SIMPLE { residualControl { p 1e-4; U 1e-4; } }
PISO { nCorrectors 2; }
relaxationFactors { fields { p 0.3; } equations { U 0.7; } }
END
foam_file constant/transportProperties dictionary <<< 'transportModel Newtonian; nu [0 2 -1 0 0 0 0] 0.1;'
foam_file constant/turbulenceProperties dictionary <<< 'simulationType laminar;'
foam_file 0/U volVectorField <<'END'
dimensions [0 1 -1 0 0 0 0];
internalField uniform (0 0 0);
boundaryField
{
    inlet { type fixedValue; value uniform (1 0 0); }
    outlet { type zeroGradient; }
    plates { type noSlip; }
    span { type empty; }
}
END
foam_file 0/p volScalarField <<'END'
dimensions [0 2 -2 0 0 0 0];
internalField uniform 0;
boundaryField
{
    "(inlet|plates)" { type zeroGradient; }
    outlet { type fixedValue; value uniform 0; }
    span { type empty; }
}
END
blockMesh > /dev/null
cd ..

speed() { sed -i -E "s/(value uniform \()[0-9.]+ /\1$2 /" "$1/0/U"; }
end_at() { sed -i -E "s/^endTime .*/endTime $2;/" "$1/system/controlDict"; }
# What names this machine is left out of the log.
solve() (
    cd "$1"
    solver=${2:-simpleFoam}
    { $solver 2>&1 || true; } | sed -E "/^(Host|Case|PID) /d; s|$PWD/||" > "log.$solver"
)

for n in 1 2 3 4 5 6; do cp -r base run_$n; done
speed run_2 7 && solve run_2 && rm -r run_2/[1-9]*
for n in 1 2 3 4 5 6; do speed run_$n 0.$n; done
end_at run_3 10 && solve run_3 && end_at run_3 300
end_at run_4 5
sed -i 's/solver PCG/solver PGC/' run_5/system/fvSolution
sed -i 's/0\.1;/0.2;/' run_6/constant/transportProperties
for n in 1 2 3 4 5 6; do solve run_$n; done

cp -r base ../timed && cd ..
sed -i 's/steadyState/Euler/' timed/system/fvSchemes
sed -i '/^relaxationFactors/d' timed/system/fvSolution
sed -i 's/simpleFoam/pisoFoam/; s/^deltaT .*/deltaT 0.1;/; /^purgeWrite/d' timed/system/controlDict
end_at timed 1 && solve timed pisoFoam
tar --sort=name --owner=0 --group=0 -czf "$archive" sweep timed
