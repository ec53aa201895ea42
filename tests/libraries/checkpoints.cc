// checkpoints write|restart: as checkpoints.py, with C++ streams, and with a log that each step appends to.
#include <csignal>
#include <fstream>
#include <numeric>
#include <string>
#include <vector>

static std::vector<double> values(400000);

static bool advance_and_save(int step)
{
    std::ofstream file("ckpt" + std::to_string(step), std::ios::binary);
    std::fstream log("ckpt.log", std::ios::out | std::ios::app | std::ios::ate);

    for (double &value : values)
        value = value * 1.5 + 1;
    file << "step ?\n";
    file.write(reinterpret_cast<const char *>(values.data()),
               std::streamsize(values.size() * sizeof(double)));
    log << step << " ends at " << file.tellp() << ", noted at " << log.tellp() << '\n';
    file.seekp(5) << step;
    return file.flush() && log.flush();
}

int main(int argc, char **argv)
{
    if (argc == 2 && argv[1] == std::string("write")) {
        std::iota(values.begin(), values.end(), 0);
        return advance_and_save(1) && advance_and_save(2) ? std::raise(SIGKILL) : 1;
    }
    std::ifstream file("ckpt2", std::ios::binary);
    std::string header;
    const bool has_all =
        file.rdbuf()->in_avail() > 3200000 && std::getline(file, header) && header == "step 2" &&
        file.read(reinterpret_cast<char *>(values.data()), std::streamsize(values.size() * sizeof(double)));
    return has_all && advance_and_save(3) ? 0 : 1;
}
