//! Says what a fabric is, and what is wrong with its cabling.
