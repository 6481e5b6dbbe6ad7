/* NCCL's sum, which checks the rules that its manual gives. Processes meet through files in their
 * working directory. */
#include "emulator.h"

#include <cstdio>
#include <fstream>
#include <nccl.h>
#include <set>
#include <string>
#include <unistd.h>
#include <vector>

using namespace emulator;

struct ncclComm {
    std::string id;
    int rank, ranks, gpu;
    size_t sums;
};

namespace {

struct request {
    ncclComm *communicator;
    const void *from;
    void *to;
    size_t count;
    cudaStream_t stream;
};

std::set<ncclComm *> communicators;
thread_local int groups;
thread_local bool is_spoiled; /* by a failed call, so the group does nothing */
thread_local std::vector<request> requests;

std::string file_of(const ncclComm &communicator, int rank) {
    return communicator.id + "." + std::to_string(communicator.sums) + "." + std::to_string(rank);
}

void offer(const request &own) {
    std::string name = file_of(*own.communicator, own.communicator->rank);
    enqueue(own.stream, [&] {
        std::ofstream(name + ".new")
            .write(static_cast<const char *>(own.from),
                   static_cast<std::streamsize>(own.count * sizeof(float)));
    });
    drain(own.stream);
    require(std::rename((name + ".new").c_str(), name.c_str()) == 0, "cannot write a file");
}

void add_up(const request &own) {
    std::vector<float> sum(own.count), term(own.count);
    for (int rank = 0; rank < own.communicator->ranks; rank++) {
        std::string name = file_of(*own.communicator, rank);
        for (int tries = 0; access(name.c_str(), R_OK) != 0; tries++)
            require(tries < 100000 && usleep(1000) <= 0, "every rank must join each sum");
        std::ifstream file(name);
        file.read(reinterpret_cast<char *>(term.data()),
                  static_cast<std::streamsize>(own.count * sizeof(float)));
        require(file.good() && file.peek() == EOF, "every rank must give the same count");
        for (size_t i = 0; i < own.count; i++)
            sum[i] += term[i];
    }
    enqueue(own.stream, [own, sum] { std::memcpy(own.to, sum.data(), own.count * sizeof(float)); });
}

void run_requests() {
    require(requests.empty() || requests.size() == communicators.size(),
            "a thread's calls for several GPUs must be in one group");
    for (const request &own : requests)
        offer(own);
    for (const request &own : requests)
        add_up(own);
    for (const request &own : requests) {
        ncclComm earlier = *own.communicator;
        earlier.sums--; /* every rank has read that one, or it would not have offered this */
        std::remove(file_of(earlier, earlier.rank).c_str());
        own.communicator->sums++;
        is_stuck(own.communicator->gpu) |=
            static_cast<long>(own.communicator->sums) == setting("EMULATED_OUTAGE", 0);
    }
    requests.clear();
}

} // namespace

#define BEGIN                                                                                      \
    call own(__func__);                                                                            \
    if (own.fails)                                                                                 \
    return ncclInternalError

const char *ncclGetErrorString(ncclResult_t /*result*/) {
    return "emulated failure";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    BEGIN;
    std::snprintf(uniqueId->internal, sizeof uniqueId->internal, "nccl.%d", getpid());
    return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
    BEGIN;
    groups++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
    BEGIN;
    require(groups-- > 0, "a group must start before it ends");
    if (groups == 0 && !is_spoiled)
        run_requests();
    return is_spoiled ? ncclInternalError : ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    BEGIN;
    require(std::strncmp(commId.internal, "nccl.", 5) == 0, "the id must be ncclGetUniqueId's");
    require(rank >= 0 && rank < nranks, "a rank must be below the number of ranks");
    for (const ncclComm *other : communicators)
        require(groups > 0 && other->gpu != current_gpu() && other->rank != rank &&
                    other->ranks == nranks,
                "a thread's ranks must start in one group, each on a GPU of its own");
    *comm = new ncclComm{commId.internal, rank, nranks, current_gpu(), 0};
    communicators.insert(*comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    BEGIN;
    require(communicators.erase(comm) == 1, "a communicator must be destroyed once");
    is_stuck(comm->gpu) = false;
    delete comm;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    BEGIN;
    require(communicators.count(comm) == 1, "the communicator must be alive");
    *asyncError = is_stuck(comm->gpu) ? ncclRemoteError : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    BEGIN;
    return ncclCommAbort(comm);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    call own(__func__);
    is_spoiled |= own.fails;
    if (own.fails)
        return ncclInternalError;
    require(datatype == ncclFloat && op == ncclSum, "only sums of floats are emulated");
    require(communicators.count(comm) == 1 && gpu_of(stream) == comm->gpu &&
                is_on_gpu(comm->gpu, sendbuff, count * sizeof(float)) &&
                is_on_gpu(comm->gpu, recvbuff, count * sizeof(float)),
            "a sum's stream and memory must be those of its communicator's GPU");
    trace(stream, "sum", count);
    requests.push_back({comm, sendbuff, recvbuff, count, stream});
    if (groups == 0)
        run_requests();
    return ncclSuccess;
}
