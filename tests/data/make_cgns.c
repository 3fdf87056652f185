/* Writes the files of cgns.tar.gz with the CGNS library (3.4), as a solver would:
 *   gcc make_cgns.c -lcgns && ./a.out
 * adf64 has the files of adf after `cgnsconvert -a -f` of version 4.3, whose ADF is binary.
 * A hexahedron between two pyramids, in a MIXED section, with a grid in a linked file. */
#include <cgnslib.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define OK(call) if (call) cg_error_exit()

static void write_case(const char *folder, int type) {
    double x[] = {0, 1, 1, 0, 0, 1, 1, 0, .5, .5}, y[] = {0, 0, 1, 1, 0, 0, 1, 1, .5, .5};
    double z[] = {0, 0, 0, 0, 1, 1, 1, 1, 2, -1}, times[] = {0.5, 1.5, 2.5};
    cgsize_t size[] = {10, 3, 0}, starts[] = {0, 6, 15, 21}, side[] = {1, 2, 6, 5}, wall[] = {4};
    cgsize_t cells[] = {PYRA_5, 5, 6, 7, 8, 9, HEXA_8, 1, 2, 3, 4, 5, 6, 7, 8, PYRA_5, 1, 4, 3, 2, 10};
    cgsize_t three = 3, pointers[] = {32, 3};
    char names[97], name[33];
    int file, base, zone, index, field;

    mkdir(folder, 0755);
    OK(chdir(folder) || cg_set_file_type(type));
    OK(cg_open("grid.cgns", CG_MODE_WRITE, &file) || cg_base_write(file, "Base", 3, 3, &base));
    OK(cg_zone_write(file, base, "fluid", size, Unstructured, &zone));
    OK(cg_coord_write(file, base, zone, RealDouble, "CoordinateX", x, &index));
    OK(cg_coord_write(file, base, zone, RealDouble, "CoordinateY", y, &index));
    OK(cg_coord_write(file, base, zone, RealDouble, "CoordinateZ", z, &index) || cg_close(file));

    OK(cg_open("flow.cgns", CG_MODE_WRITE, &file) || cg_base_write(file, "Base", 3, 3, &base));
    OK(cg_zone_write(file, base, "fluid", size, Unstructured, &zone));
    OK(cg_goto(file, base, "Zone_t", zone, "end"));
    OK(cg_link_write("GridCoordinates", "grid.cgns", "/Base/fluid/GridCoordinates"));
    OK(cg_user_data_write("Solver"));
    OK(cg_poly_section_write(file, base, zone, "cells", MIXED, 1, 3, 0, cells, starts, &index));
    OK(cg_section_write(file, base, zone, "side", QUAD_4, 4, 4, 0, side, &index));
    OK(cg_boco_write(file, base, zone, "wall", BCWall, PointList, 1, wall, &index));
    OK(cg_boco_gridlocation_write(file, base, zone, index, FaceCenter));
    for (int step = 0; step < 3; step++) {
        float height[] = {1.25f + step, 0.5f + step, -0.25f + step};
        sprintf(name, "Solution%d", 5 * (step + 1));
        sprintf(names + 32 * step, "%-32s", name);
        OK(cg_sol_write(file, base, zone, name, CellCenter, &index));
        OK(cg_field_write(file, base, zone, index, RealSingle, "Height", height, &field));
    }
    OK(cg_biter_write(file, base, "Clock", 3) || cg_goto(file, base, "BaseIterativeData_t", 1, "end"));
    OK(cg_array_write("TimeValues", RealDouble, 1, &three, times));
    OK(cg_ziter_write(file, base, zone, "Steps"));
    OK(cg_goto(file, base, "Zone_t", zone, "ZoneIterativeData_t", 1, "end"));
    OK(cg_array_write("FlowSolutionPointers", Character, 2, pointers, names));
    OK(cg_close(file) || chdir(".."));
}

int main(void) {
    write_case("adf", CG_FILE_ADF);
    write_case("hdf5", CG_FILE_HDF5);
    return 0;
}
