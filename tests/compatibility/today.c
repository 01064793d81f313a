#include <rowfold.h>

#include "layout.h"

const fact *facts_of_today(void) {
    return FACTS;
}
