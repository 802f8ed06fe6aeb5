import type { World } from "miniplex";
import { Recorder, type Change, type RecorderOptions } from "worldstore";

/** Loads a miniplex world whose entities have an `id`. Call `commit` after each tick. */
export async function persist<E extends { id: string }>(world: World<E>, options: RecorderOptions) {
  const { recorder, state } = await Recorder.open(options);
  for (const [id, components] of Object.entries(state.entities)) world.add({ ...components, id } as E);
  function commit(): void {
    const entities = new Map(world.entities.map(({ id, ...components }) => [id, components]));
    recorder.commit({ entities }).forEach(apply);
  }
  function apply({ entity: id, component, data }: Change): void {
    if (id === null) return; // miniplex has no resources
    const entity = world.entities.find((other) => other.id === id) ?? world.add({ id } as E);
    world.removeComponent(entity, component as keyof E);
    if (data !== null) world.addComponent(entity, component as keyof E, data as E[keyof E]);
    if (Object.keys(entity).length === 1) world.remove(entity);
  }
  return { recorder, commit };
}
