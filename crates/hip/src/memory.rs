//! Allocations, copies and queries about pointers, where they differ from CUDA's.

use crate::major_version;
use wavescope_cuda::abi::numbers::DEVICE_TO_DEVICE;
use wavescope_cuda::abi::{Address, Error, Handle, In, Out, Res, entry::fail_call, returned};
use wavescope_cuda::entries;
use wavescope_cuda::guest::{Copy3D, MemoryType, ready, tracker};
use wavescope_runtime::tracker::Origin;

/// The rest choose coherence and the NUMA node.
const CUDA_HOST_FLAGS: u32 = 0x1fff_ffff;
const MEMORY_TYPE_ATTRIBUTE: u32 = 2;
const MANAGED: MemoryType = MemoryType(5);

/// `hipPointerAttribute_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct PointerAttributes {
    memory: u32,
    device: i32,
    on_device: u64,
    on_host: u64,
    is_managed: u32,
    flags: u32,
}

/// `hipMemoryType`, which HIP 6 numbered anew.
fn memory_types() -> [(u32, MemoryType); 5] {
    let numbers = if major_version() < 6 { [0, 1, 2, 3, 4] } else { [1, 2, 10, 11, 3] };
    let types =
        [MemoryType::HOST, MemoryType::DEVICE, MemoryType::ARRAY, MemoryType::UNIFIED, MANAGED];
    std::array::from_fn(|index| (numbers[index], types[index]))
}

fn number_of(memory: MemoryType) -> Option<u32> {
    memory_types().into_iter().find(|&(_, it)| it == memory).map(|(number, _)| number)
}

fn translate_type(memory: &mut MemoryType) -> Res {
    let found = memory_types().into_iter().find(|&(number, _)| number == memory.0);
    let (_, found) = found.ok_or(Error::INVALID_VALUE)?;
    *memory = if found == MANAGED { MemoryType::UNIFIED } else { found };
    Ok(())
}

/// Either function frees either kind of memory.
fn free(address: u64) -> Res {
    let is_pinned = tracker().blocks().at(address).is_some_and(|it| it.origin == Origin::Pinned);
    if is_pinned { cuda!(cudaFreeHost(address)) } else { cuda!(cudaFree(address)) }
}

/// One kind only names the engine that copies.
fn cuda_kind(kind: u32) -> u32 {
    const WITHOUT_COMPUTE_UNITS: u32 = 1024;
    if kind == WITHOUT_COMPUTE_UNITS { DEVICE_TO_DEVICE } else { kind }
}

fn copy_async(to: u64, from: u64, bytes: u64, kind: u32, stream: Handle) -> Res {
    cuda!(cudaMemcpyAsync(to, from, bytes, cuda_kind(kind), stream))
}

/// `hip_Memcpy2D` is the driver's structure, with other numbers for its sides' memory.
fn copy_2d(copy: In<[u64; 16]>) -> Res<[u64; 16]> {
    let mut words = ready().and_then(|()| copy.get())?;
    for place in [2, 9] {
        let mut memory = MemoryType(words[place] as u32);
        translate_type(&mut memory)?;
        words[place] = memory.0.into();
    }
    Ok(words)
}

/// In `HIP_MEMCPY3D` a side lacks the driver's field for a context.
pub fn copy_3d(copy: In<[u64; 23]>) -> Res<Copy3D> {
    if major_version() < 6 {
        return Err(fail_call());
    }
    let words = ready().and_then(|()| copy.get())?;
    let mut copy = Copy3D { shape: [words[20], words[21], words[22]], ..Copy3D::default() };
    for (side, words) in
        [&mut copy.source, &mut copy.destination].into_iter().zip(words.as_chunks().0)
    {
        let [x, y, z, level, memory, host, device, array, pitch, height] = *words;
        (side.position, side.level, side.memory) = ([x, y, z], level, MemoryType(memory as u32));
        (side.host, side.device, side.array, side.pitch, side.height) =
            (host, device, array, pitch, height);
        translate_type(&mut side.memory)?;
    }
    Ok(copy)
}

fn pointer_attributes(out: Out<PointerAttributes>, address: u64) -> Res {
    let mut found: PointerAttributes =
        returned(|found| cuda!(cudaPointerGetAttributes(found, address)))?;
    let memory = match found.memory {
        0 if major_version() < 6 => return Err(Error::INVALID_VALUE),
        0 => {
            return out
                .set(PointerAttributes { device: found.device, ..PointerAttributes::default() });
        }
        3 => MANAGED,
        other => MemoryType(other),
    };
    if memory == MemoryType::HOST {
        found.flags = returned(|flags| cuda!(cudaHostGetFlags(flags, address)))?;
    }
    let is_managed = (memory == MANAGED).into();
    out.set(PointerAttributes { memory: number_of(memory).unwrap_or(0), is_managed, ..found })
}

fn renumber(value: Out<u32>, which: u32) -> Res {
    match which {
        MEMORY_TYPE_ATTRIBUTE => value.set(number_of(MemoryType(value.get()?)).unwrap_or(0)),
        _ => Ok(()),
    }
}

fn pointer_attribute(value: Out<u32>, which: u32, address: u64) -> Res {
    ready()?;
    cuda!(cuPointerGetAttribute(value, which, address))?;
    renumber(value, which)
}

fn several_attributes(count: u32, which: In<u32>, values: In<Out<u32>>, address: u64) -> Res {
    ready()?;
    cuda!(cuPointerGetAttributes(count, which, values, address))?;
    let mut pairs = which.slice(count as usize)?.iter().zip(values.slice(count as usize)?);
    pairs.try_for_each(|(&which, &value)| renumber(value, which))
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        hipFree | hipHostFree | hipFreeHost => free,
        hipHostMalloc | hipHostAlloc => |address: u64, size: u64, flags: u32| cuda!(cudaHostAlloc(address, size, flags & CUDA_HOST_FLAGS)),
        // Its flags choose how the memory is cached.
        hipExtMallocWithFlags => |address: u64, size: u64| cuda!(cudaMalloc(address, size)),
        hipMemcpy => |to: u64, from: u64, bytes: u64, kind| cuda!(cudaMemcpy(to, from, bytes, cuda_kind(kind))),
        hipMemcpyAsync => copy_async,
        hipMemcpyWithStream => |to, from, bytes, kind, stream| {
            copy_async(to, from, bytes, kind, stream).and_then(|()| cuda!(cudaStreamSynchronize(stream)))
        },
        hipMemcpyParam2D | hipDrvMemcpy2DUnaligned => |copy| cuda!(cuMemcpy2D_v2(&copy_2d(copy)?)),
        hipMemcpyParam2DAsync => |copy, stream: Handle| cuda!(cuMemcpy2DAsync_v2(&copy_2d(copy)?, stream)),
        hipDrvMemcpy3D => |copy| cuda!(cuMemcpy3D_v2(&copy_3d(copy)?)),
        hipDrvMemcpy3DAsync => |copy, stream: Handle| cuda!(cuMemcpy3DAsync_v2(&copy_3d(copy)?, stream)),
        hipPointerGetAttributes => pointer_attributes,
        hipPointerGetAttribute => pointer_attribute,
        hipDrvPointerGetAttributes => several_attributes,
        hipMemPtrGetInfo => |address: u64, size: u64| ready().and_then(|()| cuda!(cuMemGetAddressRange_v2(0u64, size, address))),
    }
}
