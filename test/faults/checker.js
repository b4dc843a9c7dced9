// Reads a recorded history and says what broke a promise. It does no I/O.
//
// An event has a `type` and, unless it was found at the end, the `actor` that recorded it.
// One actor's events are in order.
//   offered       { ids, lane, mayResend }   about to be sent; a lane is what must stay in order
//   acknowledged  { ids, partition, baseOffset } for messages, { ids, jobId } for a job
//   refused       { ids }                    reported as certainly not stored
//   stored        { id, partition, offset }  found in the topic at the end, in order
//   assigned      { partitions }
//   handled       { id, partition, offset }
//   started       { id, jobId, attempt, at } `at` is on a clock that all actors share
//   completed     { id, jobId }
//   unfinished    { jobId, state }           found in the queue at the end
//   crashed       { detail }

/**
 * `promises.deduplicates`: a resent request is stored once. `promises.finalReads`: what was read is never undone.
 * Returns findings, each `{ kind, detail }`.
 */
export function check(history, promises) {
  const all = (...types) => history.filter(({ type }) => types.includes(type))
  const offers = new Map()
  for (const { ids, ...offer } of all('offered')) {
    for (const id of ids) offers.set(id, { ...offer, rank: offers.size })
  }
  const facts = {
    all,
    offers,
    promises,
    acknowledged: new Set(all('acknowledged').flatMap(({ ids }) => ids)),
    refused: new Set(all('refused').flatMap(({ ids }) => ids)),
    storedAt: new Map(all('stored').map((event) => [placeOf(event), event.id])),
  }
  return [
    ...all('crashed').map(({ actor, detail }) => finding('crashed', `${actor}: ${detail}`)),
    ...checkTopic(facts),
    ...checkGroup(facts),
    ...checkJobs(facts),
  ]
}

const finding = (kind, detail) => ({ kind, detail })
const placeOf = ({ partition, offset }) => `${partition}@${offset}`

function* checkTopic(facts) {
  const { all, offers, promises, storedAt } = facts
  const firstPlaces = new Map()
  for (const event of all('stored')) {
    const first = firstPlaces.get(event.id)
    if (first === undefined) firstPlaces.set(event.id, placeOf(event))
    else if (promises.deduplicates || !offers.get(event.id)?.mayResend) {
      yield finding('doubled', `${event.id} is stored at ${first} and at ${placeOf(event)}`)
    }
  }
  for (const { ids, partition, baseOffset, jobId } of all('acknowledged')) {
    for (const [index, id] of jobId === undefined ? ids.entries() : []) {
      const place = placeOf({ partition, offset: baseOffset + index })
      if (!firstPlaces.has(id)) yield finding('lost', `${id} was acknowledged at ${place}, and is not stored`)
      else if (baseOffset !== undefined && storedAt.get(place) !== id) {
        yield finding(
          'misplaced',
          `${id} was acknowledged at ${place}, and is stored at ${firstPlaces.get(id)}`,
        )
      }
    }
  }
  yield* checkArrivals(facts, [...firstPlaces.keys()], 'is stored')
}

/** What arrives was offered and not refused, and acknowledged arrivals keep their lane's order. */
function* checkArrivals({ offers, acknowledged, refused }, ids, arrived) {
  const latest = new Map()
  for (const id of ids) {
    const offer = offers.get(id)
    if (!offer) yield finding('phantom', `${id} ${arrived}, and nobody sent it`)
    else if (refused.has(id)) yield finding('phantom', `${id} ${arrived}, and was reported as refused`)
    // A request that was given up on may still land after its successors.
    else if (acknowledged.has(id)) {
      const lane = `${offer.actor} ${offer.lane}`
      const before = latest.get(lane)
      if (offers.get(before)?.rank > offer.rank)
        yield finding('reordered', `${id} ${arrived} after ${before}`)
      latest.set(lane, id)
    }
  }
}

function* checkGroup({ all, promises, storedAt }) {
  const handledAt = new Set()
  const lastOffsets = new Map()
  for (const event of all('assigned', 'handled')) {
    const { actor, id, partition, offset } = event
    // Delivery is at least once, so each new turn with a partition may start further back.
    if (event.type === 'assigned') {
      for (const each of event.partitions) lastOffsets.delete(`${actor} ${each}`)
      continue
    }
    const place = placeOf(event)
    const last = lastOffsets.get(`${actor} ${partition}`) ?? -1
    lastOffsets.set(`${actor} ${partition}`, offset)
    handledAt.add(place)
    if (promises.finalReads && storedAt.get(place) !== id) {
      yield finding('phantom', `${actor} was given ${id} at ${place}, which holds ${storedAt.get(place)}`)
    }
    if (offset === last) yield finding('doubled', `${actor} was given ${place} twice in a row`)
    if (offset < last) yield finding('reordered', `${actor} was given ${place} after offset ${last}`)
  }
  for (const [place, id] of storedAt) {
    if (!handledAt.has(place))
      yield finding('lost', `${id} is stored at ${place}, and no consumer was given it`)
  }
}

function* checkJobs(facts) {
  const { all } = facts
  const jobIds = new Map()
  const attempts = new Set()
  for (const { id, jobId, attempt } of all('started').sort((a, b) => a.at - b.at)) {
    if (!jobIds.has(id)) jobIds.set(id, jobId)
    else if (jobIds.get(id) !== jobId)
      yield finding('doubled', `${id} became jobs ${jobIds.get(id)} and ${jobId}`)
    if (attempts.has(`${jobId} ${attempt}`)) yield finding('doubled', `attempt ${attempt} of ${id} ran twice`)
    attempts.add(`${jobId} ${attempt}`)
  }
  const completed = new Set()
  for (const { id, jobId } of all('completed')) {
    if (completed.has(jobId)) yield finding('doubled', `${id} was completed twice`)
    completed.add(jobId)
  }
  for (const { ids, jobId } of all('acknowledged')) {
    if (jobId !== undefined && !jobIds.has(ids[0]))
      yield finding('lost', `${ids[0]} was enqueued, and never ran`)
  }
  for (const { jobId, state } of all('unfinished')) yield finding('lost', `job ${jobId} was left ${state}`)
  yield* checkArrivals(facts, [...jobIds.keys()], 'ran')
}
