//! The parts of matrix products and tensor copies that are no plain accesses.

use super::taint::{Cause, Derived};
use super::{Core, Key};
use crate::code::{LANES, Slot, Step, lanes_of};
use crate::intrinsic::UnitCall;
use wavescope_arith::{Lanes, multiply, undefined_in_product};
use wavescope_findings::Problem;
use wavescope_ir::{Descriptor, PIECE_BYTES, Product, TensorMap};

impl Core<'_> {
    pub(super) fn unit_call(&mut self, step: &Step, call: &UnitCall) {
        let checks_races = self.run.launch.checks.race;
        match *call {
            UnitCall::Multiply(ref product) => {
                self.multiply(step, product);
                if product.is_asynchronous() && checks_races {
                    self.note_product(step.site);
                }
            }
            UnitCall::UseResult(function, instruction) => {
                if let Some(product) = self.product_in_flight((function, instruction)) {
                    let key = Key::between(step.site, "product", product.0);
                    self.report(key, self.wave.lanes, |core| Problem::UnawaitedProduct {
                        product: core.kernel.sites.trace(product),
                    });
                }
            }
            UnitCall::FactorPiece { transposed } => {
                self.each_lane(step, |core, _, [bits, row, piece, _]| {
                    let (descriptor, shared) = (Descriptor(bits), &core.run.objects.shared);
                    let start = u64::from(descriptor.start());
                    let home = shared.iter().rfind(|it| it.offset <= start && it.size > 0);
                    let base = home.map_or(0, |it| it.address - it.offset);
                    base + u64::from(descriptor.piece(row as u32, piece as u32, transposed))
                })
            }
            UnitCall::TensorPiece => {
                lanes_of(self.wave.lanes).for_each(|lane| self.tensor_piece(step, lane))
            }
            UnitCall::Tie(queue) => {
                for lane in lanes_of(self.wave.lanes).filter(|_| checks_races) {
                    self.tie_copies(queue, lane, self.wave.registers.get(step.inputs[0], lane));
                }
            }
            UnitCall::Cluster(op) => self.cluster_operation(step, op),
        }
    }

    fn tensor_piece(&mut self, step: &Step, lane: usize) {
        const WORDS: usize = TensorMap::BYTES as usize / 8;
        let input =
            |at: usize| step.inputs.get(at).map_or(0, |&slot| self.wave.registers.get(slot, lane));
        let map: TensorMap =
            bytemuck::cast(std::array::from_fn::<u64, WORDS, _>(|word| input(2 + word)));
        let rank = map.last_axis as usize + 1;
        let start: [i32; 8] = std::array::from_fn(|at| match input(2 + WORDS + at) {
            coordinate if at < rank => coordinate as i32,
            offset => (offset as u16).into(),
        });
        let (moved, shared) = (input(0) as u32, input(1) as u32);
        let piece = map.piece(&start, shared, moved / PIECE_BYTES);
        let fill = if map.fills_with_nan == 0 { 0 } else { TensorMap::NAN_FILL };
        let words = [
            map.pieces() * PIECE_BYTES,
            piece.shared_address.wrapping_sub(shared),
            piece.inside,
            fill,
            map.element,
        ];
        for (&slot, value) in
            step.outputs.iter().zip(words.map(u64::from).into_iter().chain([piece.global_offset]))
        {
            self.wave.registers.set(slot, lane, value);
        }
    }

    fn multiply(&mut self, step: &Step, product: &Product) {
        let wave = &mut *self.wave;
        let gather = |value: &dyn Fn(Slot, usize) -> u64| -> Vec<Lanes> {
            step.inputs.iter().map(|&slot| std::array::from_fn(|lane| value(slot, lane))).collect()
        };
        let inputs = gather(&|slot, lane| wave.registers.get(slot, lane));
        let tainted =
            step.inputs.iter().find_map(|&slot| Some((slot, lanes_of(wave.tainted(slot)).next()?)));
        let undefined = tainted.map(|(slot, lane)| {
            let mut bits = gather(&|slot, lane| wave.taint_of(slot, lane).0);
            bits[inputs.len() - 1] = inputs[inputs.len() - 1];
            (
                undefined_in_product(product, &bits),
                Cause { derived: Derived::Computed, ..wave.taint_of(slot, lane).1 },
            )
        });
        for (index, (&slot, values)) in
            step.outputs.iter().zip(multiply(product, &inputs)).enumerate()
        {
            wave.untaint(slot, u32::MAX >> (32 - LANES));
            for lane in lanes_of(wave.lanes) {
                wave.registers.set(slot, lane, values[lane]);
                undefined
                    .iter()
                    .for_each(|(bits, cause)| wave.taint(slot, lane, bits[index][lane], *cause));
            }
        }
        step.spent.iter().for_each(|&slot| wave.untaint(slot, wave.lanes));
    }
}
