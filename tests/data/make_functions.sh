#!/usr/bin/env bash
# Makes functions.tar.gz with OpenFOAM: flow between two plates that speeds up until t=0.5, with
# function objects. Fields are written every 0.1, and the solver's step is 0.025.
#
#   fast, slow  ran once, at two speeds
#   restarted   went on to 0.275, and was restarted from 0.2 at another speed
#   adjusted    has uneven steps, a restart, and probes whose times have more digits than its folders
#   parallel    is fast, on two processors
#   epoch       starts at 1700000000 and has steps of a minute
#
# drag, sensors and extremes have a row at every step of the solver, written at every written time,
# rare at every third step of the solver, and late from t=0.25 on.
set -euo pipefail
export WM_PROJECT_DIR=${WM_PROJECT_DIR:-/usr/share/openfoam}
data=$(realpath "$(dirname "$0")")
cd "$(mktemp -d)"
tar -xzf "$data/sweep.tar.gz" timed
rm -r timed/{0.5,1,postProcessing,log.*}
cat > timed/system/controlDict <<'END'
FoamFile { version 2.0; format ascii; class dictionary; object controlDict; }
application pimpleFoam;
startFrom latestTime;
stopAt endTime;
endTime 0.5;
deltaT 0.025;
writeControl timeStep;
writeInterval 4;
force { type forces; libs ("libforces.so"); log false; patches (plates); rho rhoInf; rhoInf 1; CofR (0 0 0); }
functions
{
    drag
    {
        type forceCoeffs; libs ("libforces.so"); log false; patches (plates);
        rho rhoInf; rhoInf 1; magUInf 1; lRef 3; Aref 3;
        dragDir (1 0 0); liftDir (0 1 0); pitchAxis (0 0 1); CofR (0 0 0);
    }
    sensors { type probes; libs ("libsampling.so"); fields (p U); probeLocations ((1.2 0.4 0.5) (2.2 0.4 0.5)); }
    extremes { type fieldMinMax; libs ("libfieldFunctionObjects.so"); log false; fields (p U); }
    components { type fieldMinMax; libs ("libfieldFunctionObjects.so"); log false; mode component; fields (p U); }
    plain { type fieldMinMax; libs ("libfieldFunctionObjects.so"); log false; location false; fields (p U); }
    written { $force; executeControl writeTime; writeControl writeTime; }
    rare { $force; executeControl timeStep; executeInterval 3; writeControl timeStep; writeInterval 3; }
    late { $force; timeStart 0.25; }
}
END
sed -i 's/^PISO.*/PIMPLE { nCorrectors 2; }/; /^SIMPLE/d' timed/system/fvSolution
sed -i 's/type fixedValue; value uniform (1 0 0);/type uniformFixedValue; uniformValue table ((0 (1 0 0)) (1 (3 0 0)));/' timed/0/U

set_entry() { sed -i "/^$2 /d; /^force /i $2 $3;" "$1/system/controlDict"; }
# What names this machine is left out of the log.
solve() (
    cd "$1"
    "${@:2}" 2>&1 | sed -E "/^(Host|Case|PID) /d; /^Hosts/,/^\)/d; s|$PWD/||" > log.pimpleFoam
)

for run in fast slow restarted adjusted epoch parallel; do cp -r timed $run; done
sed -i 's/(3 0 0)/(2 0 0)/' slow/0/U

set_entry restarted endTime 0.275 && solve restarted pimpleFoam && set_entry restarted endTime 0.5
sed -i 's/(3 0 0)/(4 0 0)/' restarted/0.2/U

set_entry adjusted adjustTimeStep yes && set_entry adjusted maxCo 0.07
set_entry adjusted writePrecision 12
set_entry adjusted endTime 0.25 && solve adjusted pimpleFoam && set_entry adjusted endTime 0.5

mv epoch/0 epoch/1700000000
sed -i 's/(0 (1 0 0)) (1 (3 0 0))/(1700000000 (0.001 0 0)) (1700001200 (0.003 0 0))/' epoch/1700000000/U
set_entry epoch endTime 1700001200 && set_entry epoch deltaT 60 && set_entry epoch timePrecision 12

for run in fast slow restarted adjusted epoch; do solve $run pimpleFoam; done

echo 'FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }
numberOfSubdomains 2; method simple; coeffs { n (2 1 1); }' > parallel/system/decomposeParDict
decomposePar -case parallel > /dev/null
solve parallel mpirun --allow-run-as-root --oversubscribe -np 2 pimpleFoam -parallel
tar --sort=name --owner=0 --group=0 -czf "$data/functions.tar.gz" fast slow restarted adjusted epoch parallel
