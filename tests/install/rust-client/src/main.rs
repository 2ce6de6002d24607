// The C example supplies `main`.
#![no_main]

use gasnet as _;
