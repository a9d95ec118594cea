/* The release. The build reads it from this line. */
#pragma once

#define STILE_VERSION "0.1.0"
