//! Compiles WebAssembly components and runs each job in a fresh instance.
