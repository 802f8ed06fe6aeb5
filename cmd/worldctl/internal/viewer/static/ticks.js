// Arithmetic on ticks, which are BigInts.

/** How far a tick is from first to last, as a Number from 0 to 1. */
export function shareOf(tick, first, last) {
  return last > first ? Math.min(1, Math.max(0, Number(tick - first) / Number(last - first))) : 1;
}

/** The tick that is a share of the way from first to last. */
export function tickAt(share, first, last) {
  const tick = first + BigInt(Math.round(share * Number(last - first)));
  return share >= 1 || tick > last ? last : tick;
}

/** How many of these items, which are in tick order, are at or before a tick. */
export function countUpTo(items, tick) {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle].tick <= tick) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The smallest of 1, 2, 5, 10, 20… (or their tenths, and so on) that is at least n. */
export function roundStep(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= n);
}
