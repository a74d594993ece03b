#![no_main]

lanewright_fuzz::target!(cables);
