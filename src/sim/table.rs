//! Vectors that are indexed by typed numbers.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use prefetch_index::prefetch_index;

pub(super) trait Id: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(super) struct $name(pub u32);

        impl Id for $name {
            #[inline]
            fn new(index: usize) -> $name {
                $name(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids!(
    /// One direction of a cable, together with the buffer at its far end.
    LinkId,
    /// One VL of a link.
    ChannelId,
    PacketId,
    FlowId,
    MessageId
);

/// The end of a list, or no such thing.
macro_rules! none {
    ($($name:ident),*) => {$(
        impl $name {
            pub const NONE: $name = $name(u32::MAX);
        }
    )*};
}

none!(LinkId, PacketId, FlowId, MessageId);

#[derive(Debug)]
pub(super) struct Table<I, T> {
    items: Vec<T>,
    free: Vec<u32>,
    id: PhantomData<I>,
}

impl<I, T: Clone> Clone for Table<I, T> {
    fn clone(&self) -> Self {
        Table { items: self.items.clone(), free: self.free.clone(), id: PhantomData }
    }

    fn clone_from(&mut self, source: &Self) {
        self.items.clone_from(&source.items);
        self.free.clone_from(&source.free);
    }
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Table { items: Vec::new(), free: Vec::new(), id: PhantomData }
    }
}

impl<I: Id, T> Table<I, T> {
    pub fn filled(len: usize, item: T) -> Self
    where
        T: Clone,
    {
        Table { items: vec![item; len], ..Table::default() }
    }

    /// Reuses the place freed last, which is likeliest to be in the cache.
    #[inline]
    pub fn insert(&mut self, item: T) -> I {
        match self.free.pop() {
            Some(index) => {
                self.items[index as usize] = item;
                I::new(index as usize)
            }
            None => {
                self.items.push(item);
                I::new(self.items.len() - 1)
            }
        }
    }

    /// The item stays readable until its place is reused.
    #[inline]
    pub fn remove(&mut self, id: I) {
        self.free.push(id.index() as u32);
    }

    /// For a mechanism's own state beside another table: grows to hold `id`.
    #[inline]
    pub fn entry(&mut self, id: I) -> &mut T
    where
        T: Default,
    {
        if id.index() >= self.items.len() {
            self.items.resize_with(id.index() + 1, T::default);
        }
        &mut self.items[id.index()]
    }

    /// Asks the processor to load an item that will be needed soon. Any `id` will do.
    #[inline]
    pub fn prefetch(&self, id: I) {
        prefetch_index(&self.items, id.index().min(self.items.len().saturating_sub(1)));
    }

    /// The places in use.
    pub fn len(&self) -> usize {
        self.items.len() - self.free.len()
    }

    /// The places, freed ones included.
    pub fn places(&self) -> usize {
        self.items.len()
    }

    /// Adds all places of another table behind its own.
    pub fn append(&mut self, other: &Self, change: impl FnMut(&T) -> T) {
        let offset: u32 = self.items.len() as u32;
        self.free.extend(other.free.iter().map(|place| place + offset));
        self.items.extend(other.items.iter().map(change));
    }

    /// Every place, freed ones included.
    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        self.items.iter().enumerate().map(|(index, item)| (I::new(index), item))
    }
}

impl<I, T> FromIterator<T> for Table<I, T> {
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        Table { items: items.into_iter().collect(), ..Table::default() }
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.items[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.items[id.index()]
    }
}
