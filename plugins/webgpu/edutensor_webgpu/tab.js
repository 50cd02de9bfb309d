// WebGPU in a browser's tab. The class has the methods of `Driver` in driver.py.
//
// A browser reports errors later, and not by throwing. So they are collected in error scopes, which
// every wait closes and reads.

const COMPUTE = 0x4;
const [COPY_SRC, COPY_DST, UNIFORM, QUERY_RESOLVE] = [0x4, 0x8, 0x40, 0x200];
const MAP_READ = 0x1;
const LIMITS = ["maxBufferSize", "maxStorageBufferBindingSize", "maxStorageBuffersPerShaderStage"];

/** The fastest adapter, or null. */
export async function findAdapter() {
  const { gpu } = /** @type {any} */ (navigator);
  return (await gpu?.requestAdapter({ powerPreference: "high-performance" })) ?? null;
}

/**
 * An adapter can be opened only once, so this asks for it anew.
 * @param {number} argumentsSize
 * @param {number} mostCommands
 */
export async function open(argumentsSize, mostCommands) {
  const adapter = await findAdapter();
  if (!adapter) throw new Error("the device is lost: the browser no longer offers an adapter");
  const requiredFeatures = ["timestamp-query"].filter((name) => adapter.features.has(name));
  const requiredLimits = Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]]));
  return new Driver(await adapter.requestDevice({ requiredFeatures, requiredLimits }), argumentsSize, mostCommands);
}

class Driver {
  /**
   * @param {any} device
   * @param {number} argumentsSize
   * @param {number} mostCommands
   */
  constructor(device, argumentsSize, mostCommands) {
    this.device = device;
    this.lost = "";
    device.lost.then((/** @type {any} */ { message, reason }) => (this.lost = message || reason));
    this.#openScopes();
    const buffer = device.createBuffer({ size: 4 * argumentsSize, usage: UNIFORM | COPY_DST });
    this.arguments = { buffer, size: argumentsSize };
    this.tick = device.features.has("timestamp-query") ? 1e-9 : 0;
    if (this.tick) {
      this.queries = device.createQuerySet({ type: "timestamp", count: 2 * mostCommands });
      this.resolved = device.createBuffer({ size: 16 * mostCommands, usage: QUERY_RESOLVE | COPY_SRC });
    }
  }

  #openScopes() {
    for (const kind of ["validation", "internal", "out-of-memory"]) this.device.pushErrorScope(kind);
  }

  /**
   * @param {number} size
   * @param {number} usage
   * @param {Uint8Array} [data]
   */
  buffer(size, usage, data) {
    const buffer = this.device.createBuffer({ size, usage, mappedAtCreation: Boolean(data) });
    if (data) {
      new Uint8Array(buffer.getMappedRange()).set(data);
      buffer.unmap();
    }
    return buffer;
  }

  /**
   * Like `buffer`, but a refusal comes now, and harms no other work.
   * @param {number} size
   * @param {number} usage
   */
  async checkedBuffer(size, usage) {
    this.device.pushErrorScope("out-of-memory");
    const buffer = this.buffer(size, usage);
    const error = await this.device.popErrorScope();
    if (error) throw new Error(`out of memory: ${error.message}`);
    return buffer;
  }

  /**
   * @param {string} code
   * @param {string} entryPoint
   * @param {boolean[]} writable
   */
  async pipeline(code, entryPoint, writable) {
    const { device } = this;
    const kinds = [
      { type: "uniform", hasDynamicOffset: true },
      ...writable.map((is) => ({ type: is ? "storage" : "read-only-storage" })),
    ];
    const entries = kinds.map((buffer, binding) => ({ binding, visibility: COMPUTE, buffer }));
    device.pushErrorScope("validation");
    const layout = device.createBindGroupLayout({ entries });
    const compiling = device.createComputePipelineAsync({
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module: device.createShaderModule({ code }), entryPoint },
    });
    const [error] = await Promise.all([device.popErrorScope(), compiling.catch(() => null)]);
    if (error) throw new Error(error.message);
    return { layout, compiled: await compiling };
  }

  /**
   * @param {any} pipeline
   * @param {any[]} buffers
   */
  bindGroup({ layout }, buffers) {
    const resources = [this.arguments, ...buffers.map((buffer) => ({ buffer }))];
    return this.device.createBindGroup({ layout, entries: resources.map((resource, binding) => ({ binding, resource })) });
  }

  /**
   * @param {any[][]} commands each the fields of a Dispatch or of a Copy
   * @param {Uint8Array} data the arguments of the kernels
   * @param {any} [stamps]
   */
  submit(commands, data, stamps) {
    const encoder = this.device.createCommandEncoder();
    /** @param {object} indices */
    const begin = (indices) =>
      encoder.beginComputePass(stamps ? { timestampWrites: { querySet: this.queries, ...indices } } : {});
    /** @type {any} the pass that is open */
    let current;
    for (const [n, command] of commands.entries()) {
      const isCopy = !command[0].compiled;
      if (stamps || isCopy) current = current?.end();
      if (isCopy) {
        if (stamps) begin({ endOfPassWriteIndex: 2 * n }).end();
        encoder.copyBufferToBuffer(...command);
        if (stamps) begin({ beginningOfPassWriteIndex: 2 * n + 1 }).end();
      } else {
        const [pipeline, group, offset, columns, rows] = command;
        current ??= begin({ beginningOfPassWriteIndex: 2 * n, endOfPassWriteIndex: 2 * n + 1 });
        current.setPipeline(pipeline.compiled);
        current.setBindGroup(0, group, [offset]);
        current.dispatchWorkgroups(columns, rows);
      }
    }
    current?.end();
    if (stamps) {
      encoder.resolveQuerySet(this.queries, 0, 2 * commands.length, this.resolved, 0);
      encoder.copyBufferToBuffer(this.resolved, 0, stamps, 0, stamps.size);
    }
    this.device.queue.writeBuffer(this.arguments.buffer, 0, data);
    this.device.queue.submit([encoder.finish()]);
  }

  /** @param {any[]} buffers */
  async wait(buffers) {
    const errors = [0, 1, 2].map(() => this.device.popErrorScope());
    this.#openScopes();
    const done = [this.device.queue.onSubmittedWorkDone(), ...buffers.map((x) => x.mapAsync(MAP_READ))];
    const outcomes = await Promise.allSettled([...errors, ...done]);
    const faults = outcomes.map((x) => (x.status === "fulfilled" ? x.value : x.reason)?.message);
    const fault = this.lost || faults.find(Boolean);
    if (fault) throw new Error(fault);
    return buffers.map((buffer) => new Uint8Array(buffer.getMappedRange()));
  }
}
