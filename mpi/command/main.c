#include "engine.h"

int main(int argc, char **argv) {
    communicator_join(&argc, &argv);
    const int status = shared_main(argc, argv);
    communicator_free();
    return status;
}
