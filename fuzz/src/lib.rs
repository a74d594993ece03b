//! The targets share one body; `src/fuzz.rs` says what each does.

#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(
            // On one thread, an input covers the same code every time.
            init: rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap(),
            |data: &[u8]| {
                lanewright::fuzz::$name(data);
            }
        );
    };
}
