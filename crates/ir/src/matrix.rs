//! Matrix products, whose operands are spread over the lanes of a wave.
//!
//! A fragment is made of tiles of eight lines. Four lanes share each line: a register holds a
//! quarter of a factor's line, and two elements are a quarter of an accumulator's.

use crate::Type;

/// What asynchronous units move as one, and its alignment.
pub const PIECE_BYTES: u32 = 16;
/// The waves that compute an asynchronous product together.
pub const TEAM_WAVES: u32 = 4;
const LANES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    F16,
    BF16,
    TF32,
    F32,
    F64,
    E4M3,
    E5M2,
    S32,
    S8,
    U8,
    S4,
    U4,
    Bit,
}

impl Element {
    pub fn bits(self) -> usize {
        use Element::*;
        match self {
            Bit => 1,
            S4 | U4 => 4,
            E4M3 | E5M2 | S8 | U8 => 8,
            F16 | BF16 => 16,
            TF32 | F32 | S32 => 32,
            F64 => 64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The factor whose lines are those of the accumulator.
    Lines,
    /// The factor whose lines run across the accumulator's.
    Across,
    Accumulator,
    /// A factor in shared memory, which its instruction names by a [`Descriptor`]. Once loaded,
    /// the lanes hold its pieces in turn, in four registers each.
    Shared {
        transposed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fragment {
    pub role: Role,
    pub element: Element,
    pub lines: usize,
    /// Elements in a line.
    pub length: usize,
    /// More than the tiles need if they are repeated.
    pub registers: usize,
}

impl Fragment {
    pub fn new(role: Role, element: Element, lines: usize, length: usize) -> Fragment {
        let mut fragment = Fragment { role, element, lines, length, registers: 0 };
        fragment.registers = match role {
            Role::Shared { .. } => 4 * fragment.pieces().div_ceil(LANES),
            _ => lines * length / LANES / fragment.per_register(),
        };
        fragment
    }

    pub fn per_register(&self) -> usize {
        (32 / self.element.bits()).max(1)
    }

    pub fn register_type(&self) -> Type {
        if self.element == Element::F64 { Type::U64 } else { Type::U32 }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.role, Role::Shared { .. })
    }

    /// How many of its instruction's inputs it takes.
    pub fn operands(&self) -> usize {
        if self.is_shared() { 1 } else { self.registers }
    }

    /// Elements in a line of one tile.
    pub fn tile_length(&self) -> usize {
        if self.role == Role::Accumulator { 8 } else { 4 * self.per_register() }
    }

    /// The number of tiles down, and along the lines.
    pub fn tiles(&self) -> (usize, usize) {
        (self.lines / 8, self.length / self.tile_length())
    }

    /// Where a tile comes in the order of the registers.
    pub fn tile_index(&self, down: usize, along: usize) -> usize {
        let (tiles_down, tiles_along) = self.tiles();
        let pair = tiles_down.min(2);
        match self.role {
            Role::Lines => down % pair + pair * (along + tiles_along * (down / pair)),
            Role::Across | Role::Shared { .. } => along + tiles_along * down,
            Role::Accumulator => down + tiles_down * along,
        }
    }

    pub fn pieces(&self) -> usize {
        self.lines * self.length * self.element.bits() / 8 / PIECE_BYTES as usize
    }

    /// In shared memory, the pieces in each row. Its rows are its lines, unless it is transposed.
    pub fn pieces_in_row(&self) -> usize {
        let is_transposed = self.role == Role::Shared { transposed: true };
        self.pieces() / if is_transposed { self.length } else { self.lines }
    }

    /// Calls `visit` with each element's lane, its rank among that lane's, and its index in the
    /// matrix, which counts line by line.
    #[inline]
    pub fn for_each_element(&self, mut visit: impl FnMut(usize, usize, usize)) {
        if let Role::Shared { transposed } = self.role {
            let (in_row, in_piece) = (self.pieces_in_row(), 4 * self.per_register());
            let (row_step, step) = if transposed { (1, self.length) } else { (self.length, 1) };
            for piece in 0..self.pieces() {
                let first = piece / in_row * row_step + piece % in_row * in_piece * step;
                for at in 0..in_piece {
                    visit(piece % LANES, piece / LANES * in_piece + at, first + at * step);
                }
            }
            return;
        }
        let ((tiles_down, tiles_along), own) = (self.tiles(), self.tile_length() / 4);
        for (down, along) in
            (0..tiles_down * tiles_along).map(|it| (it / tiles_along, it % tiles_along))
        {
            let rank = own * self.tile_index(down, along);
            for lane in 0..LANES {
                let first = (8 * down + lane / 4) * self.length + (4 * along + lane % 4) * own;
                (0..own).for_each(|at| visit(lane, rank + at, first + at));
            }
        }
    }
}

/// One wave's share of `result = a * b + addend`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub factors: [Fragment; 2],
    pub addend: Fragment,
    pub result: Fragment,
    /// Set if the first factor has only half its elements. It tells which lanes' selectors count.
    pub sparsity: Option<u8>,
    pub saturate: bool,
    pub negate: bool,
    /// Bits are multiplied by exclusive or.
    pub counts_differences: bool,
}

impl Product {
    /// Whether a team computes it, and it is complete only after a wait for its
    /// [`Queue`](crate::Queue). Each wave has its own lines of the first factor, and all of the second.
    pub fn is_asynchronous(&self) -> bool {
        self.factors[1].is_shared()
    }

    /// The index among the instruction's inputs of the addend's first register.
    pub fn first_addend(&self) -> usize {
        self.factors[0].operands()
            + self.factors[1].operands()
            + usize::from(self.sparsity.is_some())
    }
}

/// The low bits of a shared address, which are its place in the group's memory.
pub const SHARED_OFFSET_MASK: u32 = (1 << 18) - 1;

/// Spreads the pieces of rows of `width` bytes over the banks of shared memory. The pattern starts
/// `phase` steps into its period.
pub fn swizzled(address: u32, width: u32, phase: u32) -> u32 {
    address ^ (((address >> 7).wrapping_sub(phase) << 4) & (width - PIECE_BYTES))
}

/// Says where a factor lies in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor(pub u64);

impl Descriptor {
    fn offset(self, lowest_bit: u32) -> u32 {
        ((self.0 >> lowest_bit << 4) as u32) & SHARED_OFFSET_MASK
    }

    /// The bytes over which a row is swizzled.
    pub fn width(self) -> u32 {
        [PIECE_BYTES, 128, 64, 32][(self.0 >> 62) as usize]
    }

    pub fn start(self) -> u32 {
        self.offset(0)
    }

    /// The offset in shared memory of a row's piece.
    pub fn piece(self, row: u32, piece: u32, transposed: bool) -> u32 {
        let (width, leading, stride) = (self.width(), self.offset(16), self.offset(32));
        let (across, down) =
            if transposed && width == PIECE_BYTES { (stride, leading) } else { (leading, stride) };
        let byte = piece * PIECE_BYTES;
        let address =
            self.start() + row / 8 * down + row % 8 * width + byte / width * across + byte % width;
        swizzled(address, width, (self.0 >> 49) as u32 & 7) & SHARED_OFFSET_MASK
    }
}
