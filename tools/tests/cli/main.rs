//! End-to-end tests: each runs the `sievedb` binary in a directory of its own.

mod bench;
mod damage;
mod entries;
mod inspect;
mod load;
mod manners;
mod readers;
mod sandbox;
