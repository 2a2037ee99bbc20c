#define DPREDUCE_STAGING
#include "staging.hpp"
