#!/usr/bin/env bash
# Makes reruns.tar.xz with OpenFOAM: a cavity of 12 cells that was rerun or restarted in place.
# The archive keeps the files' dates, and the logs' clock is UTC.
#
#   steady, transient  the solver: simpleFoam, or pimpleFoam with steps of 0.1
#   */truth            ran once with the right viscosity, and wrote every step
#   */wrong            ran once with a wrong viscosity
#   */good/*           hold only results with the right viscosity
#   */soon/*           ran with a wrong viscosity, and at once again with the right one
#   */later/*          are the same, with some seconds between the runs
#   transient/adjusted has uneven steps, and was rerun with another interval
set -euo pipefail
export WM_PROJECT_DIR=${WM_PROJECT_DIR:-/usr/share/openfoam} TZ=UTC
data=$(realpath "$(dirname "$0")")
cd "$(mktemp -d)"

write() { # path, class, contents
    echo "FoamFile { version 2.0; format ascii; class $2; object ${1##*/}; }
$3" > "$1"
}
set_entry() { sed -i "/^$1 /d; \$a $1 $2;" system/controlDict; }
viscosity() { write constant/transportProperties dictionary "transportModel Newtonian; nu $1;"; }

new_case() {
    mkdir -p "$1"/{0,constant,system} && cd "$1"
    write system/blockMeshDict dictionary '
vertices ((0 0 0) (1 0 0) (1 1 0) (0 1 0) (0 0 1) (1 0 1) (1 1 1) (0 1 1));
blocks (hex (0 1 2 3 4 5 6 7) (4 3 1) simpleGrading (1 1 1));
boundary (lid { type wall; faces ((3 7 6 2)); }
          walls { type wall; faces ((0 4 7 3) (2 6 5 1) (1 5 4 0)); });'
    write system/controlDict dictionary "application $solver;
startFrom startTime;
startTime 0;
stopAt endTime;
endTime 1;
deltaT $(time_of 1);
writeControl $control;
writeInterval 1;
functions { drag { type forces; libs (\"libforces.so\"); log false; patches (lid); rho rhoInf; rhoInf 1; CofR (0 0 0); } }"
    write system/fvSchemes dictionary "ddtSchemes { default $scheme; }
gradSchemes { default Gauss linear; } divSchemes { default Gauss linear; }
laplacianSchemes { default Gauss linear corrected; }"
    write system/fvSolution dictionary '
solvers { "(p|Phi).*" { solver PCG; preconditioner DIC; tolerance 1e-9; relTol 0; }
          "U.*" { solver PBiCGStab; preconditioner DILU; tolerance 1e-9; relTol 0; } }
SIMPLE { pRefCell 0; pRefValue 0; } PIMPLE { pRefCell 0; pRefValue 0; }
potentialFlow { PhiRefCell 0; PhiRefValue 0; }'
    [ "$solver" = pimpleFoam ] || echo 'relaxationFactors { fields { p 0.3; } equations { U 0.7; } }' >> system/fvSolution
    write system/decomposeParDict dictionary 'numberOfSubdomains 2; method simple; coeffs { n (2 1 1); }'
    write system/setFieldsDict dictionary 'defaultFieldValues (volScalarFieldValue p 0); regions ();'
    write constant/turbulenceProperties dictionary 'simulationType laminar;'
    write 0/U volVectorField 'dimensions [0 1 -1 0 0 0 0]; internalField uniform (0 0 0);
boundaryField { lid { type fixedValue; value uniform (1 0 0); } walls { type noSlip; } defaultFaces { type empty; } }'
    write 0/p volScalarField 'dimensions [0 2 -2 0 0 0 0]; internalField uniform 0;
boundaryField { wall { type zeroGradient; } defaultFaces { type empty; } }'
    viscosity 0.1
    blockMesh > /dev/null
}

# What names this machine is left out of the log.
logged() { "$@" 2>&1 | sed -E "/^(Host|Case) /d; /^Hosts/,/^\)/d; s|$PWD/||" >> "${log:-log.$1}"; }
time_of() { awk "BEGIN { print $1 * $step }"; }
append() { # last step, steps between writes, command
    set_entry endTime "$(time_of "$1")"
    set_entry writeInterval "$([ "$control" = timeStep ] && echo "$2" || time_of "$2")"
    log=${log:-log.$solver} logged "${@:3}"
}
serial() { rm -f "${log:-log.$solver}" && append "$1" "$2" "$solver"; }
parallel() {
    rm -f "log.$solver"
    append "$1" "$2" mpirun --allow-run-as-root --oversubscribe --mca btl self,vader -np 2 "$solver" -parallel "${@:3}"
}
restart() { set_entry startFrom latestTime; }
decompose() { decomposePar -force "$@" > /dev/null; }
reconstruct() { reconstructPar "$@" > /dev/null; }
correct() { sleep "$pause" && viscosity 0.1 && set_entry startFrom startTime; }

declare -A good=(
    [once]='serial 12 2'
    [ends_between_writes]='serial 11 3'
    [binary]='set_entry writeFormat binary; serial 6 2'
    [compressed]='set_entry writeCompression on; serial 6 2'
    [purge_write]='set_entry purgeWrite 2; serial 12 2'
    [prepared]='logged setFields; logged potentialFoam; serial 6 2'
    [post_processed]='serial 6 2; log=log.post logged $solver -postProcess -func vorticity'
    [edited_afterwards]='serial 6 2; set_entry writeInterval "$(time_of 3)"'
    [restart]='serial 6 2; restart; serial 12 2'
    [restart_appended]='serial 6 2; restart; append 12 3 $solver'
    [restart_second_log]='serial 6 3; restart; log=log.2 serial 12 2'
    [restart_less_often]='serial 4 2; restart; serial 12 4'
    [restart_from_earlier]='serial 8 2; set_entry startTime "$(time_of 4)"; append 12 2 $solver'
    [restart_without_log]='serial 6 2; restart; log=screen serial 12 2; rm screen'
    [restart_at_the_end]='serial 6 2; restart; append 6 2 $solver'
    [continued_in_parallel]='serial 6 2; restart; decompose -latestTime; parallel 12 2'
    [continued_in_serial]='decompose; parallel 6 2; reconstruct -latestTime; restart; serial 12 2'
    [decomposed]='decompose; parallel 6 2'
    [decomposed_afterwards]='serial 6 2; decompose -time 0:'
    [reconstructed]='decompose; parallel 6 2; reconstruct'
    [last_reconstructed]='decompose; parallel 6 2; reconstruct -latestTime'
    [collated]='decompose -fileHandler collated; parallel 6 2 -fileHandler collated'
    [overwritten]='viscosity 1; serial 6 2; correct; append 12 2 $solver'
    [wrong]='viscosity 1; serial 12 2'
)
declare -A stale=(
    [last_reconstructed]='decompose; parallel 6 2; reconstruct; correct; decompose; parallel 6 2; reconstruct -latestTime'
    [other_interval]='serial 6 2; correct; serial 6 3'
    [other_interval_appended]='serial 6 2; correct; append 6 3 $solver'
    [double_interval]='serial 8 2; correct; serial 8 4'
    [old_processors]='decompose; parallel 6 2; correct; serial 6 3'
    [old_serial]='serial 6 2; correct; decompose; parallel 6 2'
    [shorter]='serial 12 2; correct; serial 6 2'
    [then_restarted]='serial 6 2; correct; serial 6 3; restart; append 12 3 $solver'
    [old_field]='serial 6 2; postProcess -func "mag(U)" -latestTime > /dev/null; correct; serial 6 2'
    [old_table]='serial 6 2; correct; sed -i /^functions/d system/controlDict; serial 6 2'
    [old_restart_table]='serial 4 2; restart; serial 6 2; correct; serial 6 2'
)

make() ( new_case "$1" && eval "$2" )
for kind in steady transient; do
    if [ $kind = steady ]; then
        solver=simpleFoam scheme=steadyState control=timeStep step=1
    else
        solver=pimpleFoam scheme=Euler control=runTime step=0.1
    fi
    jobs=()
    for name in "${!stale[@]}"; do
        pause=8 make "$kind/later/$name" "viscosity 1; ${stale[$name]}" &
        jobs+=($!)
        pause=0 make "$kind/soon/$name" "viscosity 1; ${stale[$name]}"
    done
    make $kind/truth 'serial 12 1'
    for name in "${!good[@]}"; do pause=0 make "$kind/good/$name" "${good[$name]}"; done
    for job in "${jobs[@]}"; do wait "$job"; done
    mv $kind/good/wrong $kind/wrong
done
control=adjustableRunTime make transient/adjusted "set_entry adjustTimeStep yes; set_entry maxCo 0.05
    viscosity 1; serial 16 3.7; pause=0 correct; serial 16 5"
LC_ALL=C find . -path '*/processors2/*' -type f -execdir sh -c \
    'cp -p "$1" old && sed -i "/location/s|$0/||" "$1" && touch -r old "$1" && rm old' "$PWD" {} \;
tar --sort=name --owner=0 --group=0 --format=posix --pax-option=delete=atime,delete=ctime \
    -cJf "$data/reruns.tar.xz" steady transient
