//! Everything here asks LLVM 19.

mod corpus;
mod llvm;
mod random;
mod sweep;
