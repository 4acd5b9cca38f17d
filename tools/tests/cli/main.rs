//! End-to-end tests: each runs the `sievedb` binary in a directory of its own.

mod bench;
mod damage;
mod entries;
mod estimate;
mod filter;
mod inspect;
mod load;
mod manners;
mod readers;
mod sandbox;
