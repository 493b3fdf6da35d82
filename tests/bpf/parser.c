// Parses Ethernet, VLAN, IPv4, IPv6, TCP and UDP, counts each protocol, and drops blocked ports.
#include "common.h"

struct ethernet { u8 to[6], from[6]; u16 type; };
struct vlan { u16 tag, type; };
struct ipv4 { u8 version_length, service; u16 length, id, fragment; u8 hops, protocol; u16 sum; u32 from, to; };
struct ipv6 { u32 flow; u16 length; u8 protocol, hops; u32 from[4], to[4]; };
struct ports { u16 from, to; };
struct totals { u64 packets, bytes; };

MAP(protocols, PERCPU_ARRAY, u32, struct totals, 256);
MAP(blocked, HASH, u16, u8, 64);

static __always_inline u16 swap(u16 value) {
  return value << 8 | value >> 8; // SWAP
}

static NOINLINE int count(u32 protocol, u64 bytes) {
  struct totals *totals = bpf_map_lookup_elem(&protocols, &protocol); // LOOKUP
  if (!totals)
    return XDP_ABORTED; // NEVER
  totals->packets += 1; // COUNT
  totals->bytes += bytes;
  return XDP_PASS;
}

SEC("xdp")
int parse(struct xdp_md *context) {
  u8 *at = DATA(context), *end = END(context); // START
  struct ethernet *ethernet = (void *)at;
  at += sizeof *ethernet;
  if (at > end)
    return XDP_DROP;
  u16 type = swap(ethernet->type); // TYPE
  if (type == 0x8100) { // TAGGED
    struct vlan *vlan = (void *)at;
    at += sizeof *vlan;
    if (at > end)
      return XDP_DROP;
    type = swap(vlan->type);
  }
  u32 protocol, bytes;
  if (type == 0x0800) {
    struct ipv4 *ip = (void *)at;
    if (at + sizeof *ip > end || !ip->from)
      return XDP_DROP;
    protocol = ip->protocol; // IPV4
    bytes = swap(ip->length);
    at += (ip->version_length & 15) * 4;
  } else if (type == 0x86dd) {
    struct ipv6 *ip = (void *)at;
    at += sizeof *ip;
    if (at > end)
      return XDP_DROP;
    protocol = ip->protocol; // IPV6
    bytes = swap(ip->length) + sizeof *ip;
  } else {
    return XDP_PASS;
  }
  if (protocol == 6 || protocol == 17) {
    struct ports *ports = (void *)at;
    if (at + sizeof *ports > end)
      return XDP_DROP;
    u16 port = swap(ports->to);
    if (bpf_map_lookup_elem(&blocked, &port)) // PORT
      return XDP_DROP;
  }
  return count(protocol, bytes); // CALL
}
