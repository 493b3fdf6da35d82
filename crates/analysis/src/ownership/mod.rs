//! Proves, before a launch runs, that two accesses never bring different lanes to one byte.
//!
//! Most addresses are sums of a lane's coordinates, or of their digits, times values that the
//! launch fixes. A walk through the kernel finds those sums, and the bounds that branches and loops
//! put on them. Whether two can be equal is then an equation in whole numbers.
//!
//! It may fail to prove what is true, which costs only time. What it proves holds for any data.

mod equation;
mod linear;
mod outline;
mod region;
mod touches;
mod value;
mod walk;

pub use outline::{Address, Given, Subject};

use outline::Outline;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use walk::Walked;

const REMEMBERED_LAUNCHES: usize = 64;
const REMEMBERED_TOUCHES: usize = 1 << 16;
/// Pairs of touches that may be compared, besides one for each unit of effort.
const PAIRS_FOR_EACH_ADDRESS: i64 = 4;

/// Which lanes could race.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Among {
    Launch,
    Group,
    /// Those of a group that have passed as many barriers. No callee may have one.
    Phase,
}

/// The sizes of a group and of the grid, and the value of each [`Given`].
type Numbers = ([u64; 6], SmallVec<[Option<u64>; 12]>);

#[derive(Default)]
struct Kernel {
    outline: Option<Outline>,
    /// The size of each access.
    bytes: Vec<u32>,
}

/// What can be proved about a kernel's accesses.
#[derive(Default)]
pub struct Ownership {
    kernel: Arc<Kernel>,
    launches: Mutex<FxHashMap<Numbers, Arc<Proofs>>>,
}

/// The same for launches with one set of numbers.
pub struct Proofs {
    kernel: Arc<Kernel>,
    numbers: Numbers,
    /// A quick walk, and one that follows loops and splits axes.
    walks: [(i64, OnceLock<Option<Walked>>); 2],
    /// For each address, the first that the walks cannot tell from it.
    first_alike: OnceLock<Vec<u32>>,
    answers: Mutex<Answers>,
}

struct Answers {
    known: FxHashMap<([u32; 2], Among), bool>,
    /// Pairs grow with the square of a kernel, so only this many more are compared.
    budget: i64,
}

impl Ownership {
    /// The addresses are in the order of their instructions, one for each. Their indices name them.
    pub fn new(subject: &Subject<'_>, addresses: &[Address]) -> Ownership {
        assert!(addresses.is_sorted_by(|a, b| a.instruction < b.instruction));
        let (outline, bytes) =
            (Outline::new(subject, addresses), addresses.iter().map(|it| it.bytes));
        let kernel = Arc::new(Kernel { outline, bytes: bytes.collect() });
        Ownership { kernel, launches: Mutex::default() }
    }

    /// `given` has no value for a number that differs between lanes. `effort` is how many of a
    /// lane's instructions are worth following, at some 50 ns each.
    pub fn in_launch(
        &self,
        [group, grid]: [[u32; 3]; 2],
        given: impl Fn(Given) -> Option<u64>,
        effort: u32,
    ) -> Arc<Proofs> {
        let extents = std::array::from_fn(|axis| [group, grid][axis / 3][axis % 3].into());
        let givens = self.kernel.outline.iter().flat_map(|it| &it.givens);
        let numbers = (extents, givens.map(|&it| given(it)).collect());
        let mut launches = self.launches.lock().unwrap_or_else(PoisonError::into_inner);
        let addresses = self.kernel.bytes.len();
        if !launches.contains_key(&numbers)
            && (launches.len() > REMEMBERED_LAUNCHES
                || launches.len() * addresses > REMEMBERED_TOUCHES)
        {
            launches.clear();
        }
        let new = |numbers: &Numbers| {
            let walks = [0, effort.into()].map(|fuel| (fuel, OnceLock::new()));
            let (kernel, numbers) = (self.kernel.clone(), numbers.clone());
            let budget = i64::from(effort) + PAIRS_FOR_EACH_ADDRESS * addresses as i64;
            let answers = Mutex::new(Answers { known: FxHashMap::default(), budget });
            Arc::new(Proofs { kernel, numbers, walks, first_alike: OnceLock::new(), answers })
        };
        launches.entry(numbers).or_insert_with_key(new).clone()
    }
}

impl Proofs {
    /// Whether a lane's access never meets another lane's that is one of `rivals`.
    pub fn is_apart_from(
        &self,
        own: u32,
        rivals: impl IntoIterator<Item = u32>,
        among: Among,
    ) -> bool {
        let Answers { known, budget } =
            &mut *self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        rivals.into_iter().all(|rival| {
            let pair = [own.min(rival), own.max(rival)];
            *known.entry((pair, among)).or_insert_with(|| {
                self.walks().any(|Walked { axes, touches, .. }| {
                    let pair =
                        pair.map(|it| (&touches[it as usize], self.kernel.bytes[it as usize]));
                    touches::are_apart(axes, pair, among, budget)
                })
            })
        })
    }

    /// The first address about which all the same things can be proved.
    pub fn first_alike(&self, address: u32) -> u32 {
        let find_all = || {
            let mut first = FxHashMap::default();
            let find = |(&bytes, index): (&u32, u32)| {
                let touches = self.walks().map(|it| &it.touches[index as usize]);
                *first.entry((bytes, SmallVec::<[_; 2]>::from_iter(touches))).or_insert(index)
            };
            self.kernel.bytes.iter().zip(0..).map(find).collect()
        };
        self.first_alike.get_or_init(find_all)[address as usize]
    }

    /// Each is made when it is reached, and only if it can tell more than the last.
    fn walks(&self) -> impl Iterator<Item = &Walked> {
        let (numbers, mut is_rough) = ((self.numbers.0, &self.numbers.1[..]), true);
        self.walks.iter().map_while(move |(fuel, walked)| {
            let outline = self.kernel.outline.as_ref().filter(|_| is_rough)?;
            let walk = || walk::walk(outline, self.kernel.bytes.len(), numbers, *fuel);
            walked.get_or_init(walk).as_ref().inspect(|it| is_rough = it.is_rough)
        })
    }
}
