// SPDX-License-Identifier: MIT
pragma solidity 0.8.30;

/// As much of ERC-20 as an indexer sees. Anyone may mint, so it belongs on a local chain only.
contract Token {
    event Transfer(address indexed from, address indexed to, uint256 value);

    mapping(address => uint256) public balanceOf;

    function mint(address to, uint256 value) external {
        balanceOf[to] += value;
        emit Transfer(address(0), to, value);
    }

    function transfer(address to, uint256 value) external returns (bool) {
        balanceOf[msg.sender] -= value;
        balanceOf[to] += value;
        emit Transfer(msg.sender, to, value);
        return true;
    }
}

/// Its child logs in the very transaction that announces it, which an indexer that follows factories must not miss.
contract Factory {
    event TokenCreated(address indexed token);

    function create() external returns (Token token) {
        token = new Token();
        emit TokenCreated(address(token));
        token.mint(msg.sender, 1000 ether);
    }
}
