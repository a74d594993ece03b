//! Vectors with one item for each switch or link, which only that kind of id can index.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};

use super::{LinkId, SwitchId};

pub(crate) type PerSwitch<T> = IdVec<SwitchId, T>;
pub(crate) type PerLink<T> = IdVec<LinkId, T>;

/// A typed number that counts from 0 without gaps.
pub(crate) trait DenseId: Copy {
    fn from_index(index: usize) -> Self;
    fn to_index(self) -> usize;
}

macro_rules! dense_ids {
    ($($name:ident),*) => {$(
        impl DenseId for $name {
            #[inline]
            fn from_index(index: usize) -> $name {
                $name::new(index)
            }

            #[inline]
            fn to_index(self) -> usize {
                self.index()
            }
        }
    )*};
}

dense_ids!(SwitchId, LinkId);

/// It dereferences to a slice for whatever needs no index, such as `iter` and `fill`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IdVec<I, T> {
    items: Vec<T>,
    id: PhantomData<I>,
}

impl<I: DenseId, T> IdVec<I, T> {
    pub fn filled(len: usize, item: T) -> Self
    where
        T: Clone,
    {
        vec![item; len].into()
    }

    /// Each item with its id.
    pub fn entries(&self) -> impl Iterator<Item = (I, &T)> {
        self.items.iter().enumerate().map(|(index, item)| (I::from_index(index), item))
    }
}

impl<I, T> Default for IdVec<I, T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<I, T> From<Vec<T>> for IdVec<I, T> {
    fn from(items: Vec<T>) -> Self {
        IdVec { items, id: PhantomData }
    }
}

impl<I, T> FromIterator<T> for IdVec<I, T> {
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<I, T> Deref for IdVec<I, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<I, T> DerefMut for IdVec<I, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items
    }
}

impl<I: DenseId, T> Index<I> for IdVec<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.items[id.to_index()]
    }
}

impl<I: DenseId, T> IndexMut<I> for IdVec<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.items[id.to_index()]
    }
}
