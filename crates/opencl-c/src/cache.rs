//! The compiler's results are kept between runs, each under a digest of all that it depends on.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Where they are kept. It may forget any of them.
pub trait Cache {
    fn get(&self, key: u128) -> Option<Vec<u8>>;

    fn put(&self, key: u128, contents: &[u8]);
}

pub(crate) fn digest(key: impl Hash) -> u128 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let first = hasher.finish();
    hasher.write_u64(first);
    u128::from(first) << 64 | u128::from(hasher.finish())
}

/// What `make` gives, or gave before for the same inputs.
pub(crate) fn cached<E>(
    cache: &dyn Cache,
    inputs: impl Hash,
    make: impl FnOnce() -> Result<Vec<u8>, E>,
) -> Result<Vec<u8>, E> {
    let key = digest((env!("CARGO_PKG_VERSION"), inputs));
    cache.get(key).map_or_else(|| make().inspect(|made| cache.put(key, made)), Ok)
}
