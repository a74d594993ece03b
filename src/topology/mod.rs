//! Generators, recognisers and cabling checks.
