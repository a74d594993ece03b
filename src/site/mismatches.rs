//! Many mismatches of one kind as one sentence: the first in words, and how many follow.

#[derive(Default)]
pub(crate) struct Mismatches {
    pub count: u64,
    first: String,
}

impl Mismatches {
    pub fn add(&mut self, describe: impl FnOnce() -> String) {
        if self.count == 0 {
            self.first = describe();
        }
        self.count += 1;
    }

    pub fn sentence(self) -> Option<String> {
        match self.count {
            0 => None,
            1 => Some(self.first),
            count => Some(format!("{} (and {} more like it)", self.first, count - 1)),
        }
    }
}
