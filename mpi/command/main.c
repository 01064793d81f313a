#include "engine.h"

int main(int argc, char **argv) {
    team_join(&argc, &argv);
    const int status = shared_main(argc, argv);
    team_dissolve();
    return status;
}
